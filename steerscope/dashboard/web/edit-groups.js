// A group is the result of one search: many neuron edits that are shown as one row with one strength.

const MIN_GROUPED_CLAMPS = 4; // as in `group_edits` on the server

export const isScale = (edit) => "factor" in edit;

// The edit at `multiplier` times its effect: 0 is no change for a scale, and off for a clamp.
export function applyMultiplier({ neuron, strength, factor, region }, multiplier = 1) {
  const round = (value) => (multiplier === 1 ? value : Number(value.toFixed(6)));
  const value = factor === undefined ? { strength: round(strength * multiplier) } : { factor: multiplier === 1 ? factor : round(1 + (factor - 1) * multiplier) };
  return { neuron, ...value, ...(region && { region }) };
}

// A link holds only edits, so its groups are inferred: adjacent scales, or adjacent clamps on one region.
export function findGroups(edits) {
  const getKey = (edit) => (isScale(edit) ? "scale" : edit.region && String(edit.region));
  const runs = [];
  for (const edit of edits) {
    if (runs.length && getKey(edit) && getKey(edit) === getKey(runs.at(-1)[0])) runs.at(-1).push(edit);
    else runs.push([edit]);
  }
  return runs.filter((run) => isScale(run[0]) || run.length >= MIN_GROUPED_CLAMPS);
}
