import { render as mount } from "preact";
import plotStyle from "uplot/dist/uPlot.min.css";
import { App } from "./app";
import graphStyle from "./graph.css";
import inspectorStyle from "./inspector.css";
import { takeKeyboard } from "./keys";
import style from "./style.css";
import tabsStyle from "./tabs.css";

/** TensorBoard sets a class for dark mode on its page, which is same-origin and so readable. */
function followTheme() {
  const outer = frameElement?.ownerDocument.body;
  const apply = () => {
    const isDark = outer
      ? outer.classList.contains("dark-mode")
      : matchMedia("(prefers-color-scheme: dark)").matches;
    document.documentElement.style.colorScheme = isDark ? "dark" : "light";
  };
  if (outer) new MutationObserver(apply).observe(outer, { attributeFilter: ["class"] });
  apply();
}

export function render() {
  const sheets = [plotStyle, style, graphStyle, tabsStyle, inspectorStyle];
  document.head.appendChild(document.createElement("style")).textContent = sheets.join("");
  followTheme();
  takeKeyboard();
  mount(<App />, document.body.appendChild(document.createElement("main")));
}
