// Helpers for JSON values.

const sortKeys = (_, value) => (value?.constructor === Object ? Object.fromEntries(Object.entries(value).sort()) : value);

export const isEqual = (a, b) => JSON.stringify(a, sortKeys) === JSON.stringify(b, sortKeys);

// `crypto.randomUUID` needs HTTPS or localhost.
export const createRandomId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
