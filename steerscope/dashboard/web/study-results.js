// Look-ups in the stored measurements, and the names that the study view gives them.

export const METHOD_LABELS = {
  swap: "PCA swap",
  aligned: "Aligned swap",
  "difference of means": "Difference of means",
  "top variance": "Top variance",
  random: "Random subspace",
};
export const METRIC_LABELS = { gap: "Tower gap closed", words: "Word gap closed", identity: "Identity kept" };

const SWAP_BASES = { swap: "pca", aligned: "aligned" };

export const formatAttribute = (name) => (name === "color" ? "Colour" : name[0].toUpperCase() + name.slice(1));

export const formatDirection = ({ source, target }) => `${source} to ${target}`;

export const getDirectionKey = ({ source, target }) => `${source}-to-${target}`;

export const findNearestPoint = (points, rank) => points.reduce((best, point) => (Math.abs(point.rank - rank) < Math.abs(best.rank - rank) ? point : best));

// The model's own naming is the stricter measure of identity, so it takes precedence.
export const getEstimate = (point, metric) => (metric === "identity" ? (point.named ?? point.identity) : point[metric]);

export class StudyResults {
  // The argument is the `study` endpoint's response.
  constructor({ encoders, bundle }) {
    Object.assign(this, { encoders, bundle });
    // The bundle's evaluations of its aligned bases and their controls, named as a sweep's points are.
    this.evaluations = Object.keys(bundle.attributes)
      .sort()
      .flatMap((attribute) => bundle.attributes[attribute].rows.map((row) => ({ ...row, attribute, method: row.method === "pca" ? "swap" : row.method })));
    const sweeps = Object.values(encoders).flatMap(({ attributes }) => Object.values(attributes).flatMap((result) => Object.values(result.sweeps)));
    this.measurementsByAttribute = Map.groupBy([...sweeps, ...this.evaluations], ({ attribute }) => attribute);
  }

  get attributes() {
    return [...this.measurementsByAttribute.keys()];
  }

  // A map from key to `{ source, target }`, with the reverse of each measured direction.
  getDirections(attribute) {
    const pairs = (this.measurementsByAttribute.get(attribute) ?? []).flatMap(({ source, target }) => [{ source, target }, { source: target, target: source }]);
    return new Map(pairs.map((pair) => [getDirectionKey(pair), pair]));
  }

  getReport({ encoder, attribute }) {
    return this.encoders[encoder]?.attributes[attribute]?.kstar;
  }

  // Without `direction`, the sweep in whichever direction was measured.
  getSweep({ encoder, attribute, protocol, direction }) {
    const sweep = this.encoders[encoder]?.attributes[attribute]?.sweeps[protocol];
    return sweep && (!direction || direction === getDirectionKey(sweep)) ? sweep : undefined;
  }

  getEvaluations({ encoder, attribute, protocol, direction }) {
    if (encoder !== this.bundle.encoder || protocol !== "held-out") return [];
    return this.evaluations.filter((row) => row.attribute === attribute && (!direction || direction === getDirectionKey(row)));
  }

  // The explorer's hash for a point's swap. It is null for a control, and for a swap that the bundle does not have.
  getExplorerHash(encoder, { attribute, source, target, method, rank }) {
    const stored = encoder === this.bundle.encoder ? this.bundle.attributes[attribute] : null;
    const basis = SWAP_BASES[method];
    const limits = stored?.bases[basis];
    if (!limits?.classes.includes(target) || rank > limits.max_rank) return null;
    return `#${new URLSearchParams({ image: stored.images[source] ?? 0, edits: JSON.stringify([{ attribute, target, rank, basis }]) })}`;
  }
}
