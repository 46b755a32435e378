// Makes elements. Strings become text, never markup, and the server's policy forbids any other way.

export const byId = (id) => document.getElementById(id);

/** `kind` is a tag with its classes, as in "p.hint". A plain object before the children sets properties. */
export function element(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(made, children.shift());
  return fill(made, ...children);
}

/** Replaces an element's children. Lists are flattened, and false, null and undefined are left out. */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(2).filter((child) => child !== false && child != null));
  return parent;
}

/** Screen readers repeat a live region whenever it is set, and a selection is lost. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** The second half of a double click is ignored: it would land on whatever the first half brought up. */
export function button(kind, label, action) {
  const onclick = (event) => event.detail < 2 && action(event);
  return element(kind, { type: "button", onclick }, label);
}

export const link = (kind, href, ...children) => element(kind, { href }, ...children);

/** A control with its name above it, and an explanation below. */
export function field(name, control, hint) {
  const label = element("label.field", name, control);
  return hint ? element("div.explained", label, element("p.hint", hint)) : label;
}

/** `names` maps each value to what the user sees. */
export const select = (names, chosen) =>
  element(
    "select",
    Object.entries(names).map(([value, name]) => new Option(name, value, false, value === chosen)),
  );

export const tickBox = (name, input) => element("label.tick", input, element("span", name));

/** Asks before something that cannot be undone. */
export function confirmed(question, consequence, verb) {
  const dialog = element(
    "dialog.card",
    { ariaLabel: question },
    element("h2", question),
    element("p", consequence),
    element(
      "div.actions",
      button("button", "Keep it", () => dialog.close()),
      button("button.danger", verb, () => dialog.close(verb)),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === verb);
    };
  });
}

/** Shows a screen afresh, even if it is the one that is shown. */
export function goTo(address) {
  if (location.hash === address) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = address;
}
