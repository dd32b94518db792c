import { useRef, useState } from "preact/hooks";

export function Copy({ text }: { text: string }) {
  const shown = useRef<HTMLPreElement>(null);
  const [copied, setCopied] = useState("");
  const copy = async () => {
    // The clipboard API needs localhost or HTTPS. Select the text, so it can be copied by hand.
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
