import { useEffect } from "preact/hooks";

/** Single-key shortcuts, which are ignored in text fields. */
export function useKeys(actions: Record<string, (() => void) | false | undefined>) {
  useEffect(() => {
    const press = (event: KeyboardEvent) => {
      const isTyping = (event.target as Element).closest("input:not([type=checkbox]), select");
      const action = actions[event.key];
      if (!action || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action();
    };
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  });
}
