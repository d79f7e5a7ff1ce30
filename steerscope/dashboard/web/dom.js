// DOM helpers. Strings are inserted only as text nodes, so markup in a caption or a name is never parsed.

export const $ = (id) => document.getElementById(id);

// Hyperscript: creates an element. Falsy children are skipped.
export function h(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

// A row of buttons, of which one is pressed. `labels` maps each value to its text.
export function renderToggleGroup(container, labels, selectedValue, onSelect) {
  const hadFocus = container.contains(document.activeElement);
  const createButton = ([value, text]) => h("button", { value, ariaPressed: value === selectedValue, onclick: () => onSelect(value) }, text);
  container.replaceChildren(...Object.entries(labels).map(createButton));
  if (hadFocus) container.querySelector("[aria-pressed=true]")?.focus();
}

export function bindSlider(slider, numberInput, onChange) {
  slider.oninput = () => (numberInput.value = slider.value);
  slider.onchange = () => onChange(slider.valueAsNumber);
  numberInput.onchange = () => {
    if (numberInput.value === "") numberInput.value = slider.value;
    else onChange(numberInput.valueAsNumber);
  };
}

export function bindSubmit(form, onSubmit) {
  form.onsubmit = (event) => {
    event.preventDefault();
    onSubmit(event);
  };
}

export function showTooltip({ clientX, clientY }, ...content) {
  const tooltip = $("tooltip");
  tooltip.replaceChildren(...content);
  tooltip.hidden = false;
  const { width, height } = tooltip.getBoundingClientRect();
  const left = clientX + 16 + width > innerWidth ? clientX - 16 - width : clientX + 16;
  tooltip.style.left = `${Math.max(8, left)}px`;
  tooltip.style.top = `${Math.max(8, Math.min(clientY - 40, innerHeight - height - 8))}px`;
}

export function hideTooltip() {
  $("tooltip").hidden = true;
}

// A null `message` hides the notice.
export function setNotice(message) {
  $("notice").firstElementChild.textContent = message ?? "";
  $("notice").hidden = !message;
}

// Scrolls as little as possible. An element that is taller than the viewport shows its top.
export function revealElement(element) {
  const isTall = element.offsetHeight > 0.8 * innerHeight;
  const behavior = matchMedia("(prefers-reduced-motion)").matches ? "instant" : "smooth";
  element.scrollIntoView({ behavior, block: isTall ? "start" : "nearest" });
}
