// Text enters the page only as text nodes and attribute values, never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function badge(label, colour) {
  const made = element("span", { className: "badge" }, label);
  made.style.background = colour;
  return made;
}

/** Shows the viewer's value if that is news, and the user is not changing the field just now. */
export function setValue(field, value) {
  const isTyping = field.dataset.edited && field.matches("input:focus");
  if (field.shown !== value && !isTyping) {
    field.shown = field[field.type === "checkbox" ? "checked" : "value"] = value;
  }
}

document.addEventListener("input", (event) => (event.target.dataset.edited = "yes"));
for (const type of ["change", "focusout"]) {
  document.addEventListener(type, (event) => delete event.target.dataset.edited);
}

// Most of the slider is for the weights near 1, where smoothing changes most.
const WEIGHTS = [
  0, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 0.993, 0.995,
  0.997, 0.998, 0.999,
];

export const smoothingOf = (slider) => WEIGHTS[slider.valueAsNumber];

export function showSmoothing(slider, weight = 0) {
  setValue(
    slider,
    WEIGHTS.findLastIndex((each) => each <= weight),
  );
  slider.nextElementSibling.value = slider.ariaValueText = weight || "off";
}

let noticeTimer;

export function showNotice(text) {
  const notice = byId("notice");
  (document.querySelector("dialog[open]") ?? document.body).append(notice);
  Object.assign(notice, { textContent: text, hidden: false });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (notice.hidden = true), 8000);
}
