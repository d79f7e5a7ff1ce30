// Values that survive a reload of this tab. They belong to one bundle, since they hold its ids and indices.

let keyPrefix = null;

export function openSession(fingerprint) {
  keyPrefix = `steerscope:${fingerprint}:`;
}

// A browser may deny storage to an embedded page, or run out of it. The page then works without.
export function readSession(name) {
  try {
    return JSON.parse(sessionStorage.getItem(keyPrefix + name));
  } catch {
    return null;
  }
}

export function writeSession(name, value) {
  try {
    sessionStorage.setItem(keyPrefix + name, JSON.stringify(value));
  } catch (error) {
    console.warn(`'${name}' will not survive a reload`, error);
  }
}
