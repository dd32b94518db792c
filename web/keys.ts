import { useEffect } from "preact/hooks";
import { IS_FRAMED } from "./outer";

const FIELDS = "input:not([type=checkbox])";

/** Single-key shortcuts, which are ignored in text fields. */
export function useKeys(actions: Record<string, (() => void) | false | undefined>) {
  useEffect(() => {
    const press = (event: KeyboardEvent) => {
      const isTyping = (event.target as Element).closest(FIELDS);
      const action = actions[event.key];
      if (!action || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action();
    };
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  });
}

/** Takes the keyboard whenever TensorBoard shows the tab. Escape leaves a field as it is. */
export function takeKeyboard() {
  const take = ([{ isIntersecting }]: IntersectionObserverEntry[]) => isIntersecting && focus();
  if (!IS_FRAMED) new IntersectionObserver(take).observe(document.documentElement);
  addEventListener("keydown", (event) => {
    const field = (event.target as Element).closest<HTMLElement>(FIELDS);
    if (event.key !== "Escape" || !field) return;
    event.preventDefault();
    field.blur();
  });
}
