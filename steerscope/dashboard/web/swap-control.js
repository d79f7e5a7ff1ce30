// The subspace swap's controls.

import { $, bindSlider, renderToggleGroup } from "./dom.js";

const BASIS_LABELS = { pca: "PCA basis", aligned: "Aligned basis" };

export class SwapControl {
  swap = null;

  constructor(state) {
    const { attributes } = state.overview;
    Object.assign(this, { state, attributes });
    $("attribute").replaceChildren(new Option("No swap", ""), ...Object.keys(attributes).map((name) => new Option(name, name)));
    $("attribute").onchange = ({ target: { value: name } }) => {
      const attribute = attributes[name];
      this.#commitChange(attribute ? { attribute: name, target: attribute.classes[1], rank: attribute.kstar, basis: "pca" } : null);
    };
    $("target").onchange = ({ target }) => this.#commitChange({ ...this.swap, target: target.value });
    $("kstar").onclick = () => this.#commitChange({ ...this.swap, rank: attributes[this.swap.attribute].kstar });
    $("subspace-neurons").onclick = () => {
      const { swap } = this;
      state.filterNeurons({ swap }, `In the ${swap.basis} subspace of ${swap.attribute}, K=${swap.rank}`);
    };
    bindSlider($("rank"), $("rank-number"), (rank) => this.#commitChange({ ...this.swap, rank }));
    $("attribute").hidden = !Object.keys(attributes).length;
    $("missing-attributes").hidden = !state.overview.addAttributesCommand;
    $("missing-attributes").querySelector("code").textContent = state.overview.addAttributesCommand;
    this.setSwap(null);
  }

  setSwap(swap) {
    this.swap = swap ? { ...swap, rank: swap.rank ?? this.attributes[swap.attribute].bases[swap.basis].rank } : null;
    this.#render();
  }

  describeSwap() {
    const { attribute, target, rank, basis } = this.swap ?? {};
    return attribute && `Swap ${attribute} to ${target} (${BASIS_LABELS[basis]}, K = ${rank})`;
  }

  #commitChange(swap) {
    this.setSwap(swap);
    this.state.runModel();
  }

  #render() {
    const { swap } = this;
    $("attribute").value = swap?.attribute ?? "";
    $("target").hidden = $("rank-control").hidden = !swap;
    if (!swap) return;
    const { bases, kstar, shuffled: shuffledKstar, components: componentCount } = this.attributes[swap.attribute];
    const { classes, most: maxRank } = bases[swap.basis];
    const isAligned = swap.basis === "aligned";
    $("target").replaceChildren(...classes.map((name) => new Option(`to ${name}`, name, false, name === swap.target)));
    for (const input of [$("rank"), $("rank-number")]) Object.assign(input, { max: maxRank, value: swap.rank });
    $("basis").hidden = !bases.aligned;
    renderToggleGroup($("basis"), BASIS_LABELS, swap.basis, (basis) => {
      const { classes, rank } = bases[basis];
      this.#commitChange({ ...swap, basis, rank, target: classes.includes(swap.target) ? swap.target : classes[0] });
    });
    $("kstar").hidden = isAligned;
    $("kstar").style.setProperty("--position", kstar / componentCount);
    $("kstar-note").textContent = isAligned
      ? `Learned at K = ${maxRank} through the frozen model. It shows control, not that the model uses this subspace by itself.`
      : `k* is ${kstar} of ${componentCount} components; with shuffled labels it is ${shuffledKstar}.`;
  }
}
