// Numbers, names and words.

export const formatDecimal = (value) => value.toFixed(2).replace("-0.00", "0.00");

export const formatPercent = (fraction) => (fraction < 0.001 ? "<0.1%" : `${(100 * fraction).toFixed(fraction < 0.1 ? 1 : 0)}%`);

export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export const splitWords = (text) => text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];

export const formatModelName = (modelId) => modelId.split("/").pop();
