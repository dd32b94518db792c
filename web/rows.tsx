// A virtualised list: only the visible rows are rendered.
import type { ComponentChild } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

export const ROW = 22;

interface Props {
  count: number;
  /** Scrolled into view whenever it changes. */
  current: number;
  row(index: number): ComponentChild;
}

export function Rows({ count, current, row }: Props) {
  const box = useRef<HTMLDivElement>(null);
  const [scrolled, setScrolled] = useState(0);
  useLayoutEffect(() => {
    if (!box.current || current < 0) return;
    const { scrollTop, clientHeight } = box.current;
    if (current * ROW < scrollTop || (current + 1) * ROW > scrollTop + clientHeight) {
      box.current.scrollTop = current * ROW - clientHeight / 2;
      setScrolled(box.current.scrollTop);
    }
  }, [current]);
  const size = Math.min(Math.ceil(innerHeight / ROW) + 10, count);
  const first = Math.max(Math.min(Math.floor(scrolled / ROW) - 5, count - size), 0);
  return (
    <div class="scrolls" ref={box} onScroll={(event) => setScrolled(event.currentTarget.scrollTop)}>
      <div class="rows" style={{ height: `${count * ROW}px`, paddingTop: `${first * ROW}px` }}>
        {Array.from({ length: size }, (_, offset) => row(first + offset))}
      </div>
    </div>
  );
}
