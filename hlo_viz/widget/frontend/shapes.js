// The form that asks for the arguments' shapes, when the program does not say what they are.
import { h } from "./dom.js";

/** @param {{type: string, shape: string}[]} parameters */
export function shapesForm(parameters, submit) {
  const inputs = parameters.map(({ shape }, i) => h("input", { value: shape, "aria-label": `Shape of argument ${i}` }));
  const onsubmit = (event) => {
    event.preventDefault();
    submit(inputs.map((input) => input.value));
  };
  const label = "Run on random arguments of these shapes";
  return h(
    "form.hv-shapes",
    { onsubmit },
    h("p", {}, "This program does not say what shapes it takes. Give them here, or set ", h("code", {}, "viewer.arguments"), " in Python."),
    parameters.map(({ type }, i) => h("label", {}, `Argument ${i}, ${type}: `, inputs[i])),
    h("button", { type: "submit", "aria-label": label }, label),
  );
}
