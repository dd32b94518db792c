import { useRef, useState } from "preact/hooks";

export function Copy({ text }: { text: string }) {
  const shown = useRef<HTMLPreElement>(null);
  const [copied, setCopied] = useState("");
  const copy = async () => {
    // Beyond localhost there is no clipboard, and the user copies the selection.
    if (shown.current) getSelection()?.selectAllChildren(shown.current);
    if (!navigator.clipboard) return;
    await navigator.clipboard.writeText(text);
    setCopied(text);
  };
  return (
    <div class="copy">
      <pre ref={shown}>{text}</pre>
      <button type="button" onClick={copy}>
        {copied === text ? "Copied" : "Copy"}
      </button>
    </div>
  );
}
