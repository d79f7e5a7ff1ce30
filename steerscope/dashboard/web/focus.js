// Keyboard focus: it survives a re-render, and a long list is one stop of the Tab key.

import { revealElement } from "./dom.js";

const FOCUSABLE_SELECTOR = "button, input, select, summary, a[href], [tabindex='0']";

const canFocus = (element) => element.isConnected && !element.disabled && element.checkVisibility({ visibilityProperty: true });
const listFocusable = (container) => [...container.querySelectorAll(FOCUSABLE_SELECTOR)].filter(canFocus);

// If the focused control is removed, hidden or disabled, focuses the control that takes its index in the nearest
// ancestor that still has one.
export function keepFocus(root) {
  // The last focused `{ element, indices }` of the page and of a dialog. `indices` has `[ancestor, index]` pairs.
  const records = { page: null, dialog: null };
  let usesKeyboard = false; // on a touch screen, focusing a text field would open the virtual keyboard
  addEventListener("keydown", () => (usesKeyboard = true), true);
  addEventListener("pointerdown", () => (usesKeyboard = false), true);
  root.addEventListener("focusin", ({ target: element }) => {
    const controls = usesKeyboard ? listFocusable(root) : [];
    const precedingControls = controls.filter((control) => control.compareDocumentPosition(element) & Node.DOCUMENT_POSITION_FOLLOWING);
    const focused = usesKeyboard && { element, indices: [] };
    records[element.closest("dialog") ? "dialog" : "page"] = focused;
    for (let ancestor = element.parentElement; focused && root.contains(ancestor); ancestor = ancestor.parentElement) {
      focused.indices.push([ancestor, precedingControls.filter((control) => ancestor.contains(control)).length]);
    }
  });
  const restoreFocus = () => {
    const isFocusLost = usesKeyboard && (document.activeElement === document.body || !canFocus(document.activeElement));
    const focused = isFocusLost && records[root.querySelector("dialog[open]") ? "dialog" : "page"];
    if (!focused || canFocus(focused.element)) return;
    for (const [ancestor, index] of focused.indices) {
      const controls = listFocusable(ancestor);
      if (controls.length) return (controls[index] ?? controls.at(-1)).focus({ preventScroll: true });
    }
  };
  new MutationObserver(restoreFocus).observe(root, { subtree: true, childList: true, attributeFilter: ["hidden", "disabled", "open"] });
}

// Makes the children of `container` one stop of the Tab key, with the arrow keys, Home and End between them.
// A child may have several buttons, which the Tab key then visits.
export function bindArrowKeys(container) {
  const listButtons = (item) => (item.matches("button") ? [item] : [...item.querySelectorAll("button")]);
  const listItems = () => [...container.children].filter((item) => listButtons(item).length);
  const updateTabOrder = () => {
    const items = listItems();
    const activeItem = items.find((item) => item.contains(document.activeElement)) ?? items[0];
    for (const item of items) for (const button of listButtons(item)) button.tabIndex = item === activeItem ? 0 : -1;
  };
  new MutationObserver(updateTabOrder).observe(container, { childList: true });
  container.addEventListener("focusin", updateTabOrder);
  container.addEventListener("keydown", (event) => {
    const items = listItems();
    const index = items.findIndex((item) => item.contains(event.target));
    const nextIndex = { ArrowUp: index - 1, ArrowLeft: index - 1, ArrowDown: index + 1, ArrowRight: index + 1, Home: 0, End: items.length - 1 }[event.key];
    if (nextIndex === undefined || event.altKey || event.metaKey) return; // Alt+Left is Back
    event.preventDefault();
    const buttons = items[nextIndex] ? listButtons(items[nextIndex]) : [];
    (buttons[listButtons(items[index]).indexOf(event.target)] ?? buttons[0])?.focus();
  });
}

// Scrolls to `panel` and focuses its heading, from which the Tab key continues.
export function focusPanel(panel) {
  Object.assign(panel.querySelector("h2"), { tabIndex: -1 }).focus({ preventScroll: true });
  revealElement(panel);
}
