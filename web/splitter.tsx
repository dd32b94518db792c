// The border between two panes. It can be dragged, or moved with the arrow keys.
import { useLayoutEffect, useRef, useState } from "preact/hooks";

interface Props {
  /** It sets the CSS variable of this name on its parent: its place, in percent. */
  name: string;
  start: number;
  limits: [number, number];
  isHorizontal?: boolean;
}

export function Splitter({ name, start, limits: [least, most], isHorizontal }: Props) {
  const bar = useRef<HTMLHRElement>(null);
  const [place, setPlace] = useState(Number(localStorage[`tfndbg ${name}`] ?? start));
  useLayoutEffect(() => {
    bar.current?.parentElement?.style.setProperty(`--${name}`, `${place}%`);
  }, [place]);
  const move = (to: number) => {
    const within = Math.min(Math.max(to, least), most);
    localStorage[`tfndbg ${name}`] = within;
    setPlace(within);
  };
  const drag = ({ pointerId, clientX, clientY }: PointerEvent) => {
    const box = bar.current?.parentElement?.getBoundingClientRect();
    if (!box || !bar.current?.hasPointerCapture(pointerId)) return;
    move(
      100 * (isHorizontal ? (clientY - box.top) / box.height : (clientX - box.left) / box.width),
    );
  };
  const press = (event: KeyboardEvent) => {
    const by = { ArrowLeft: -4, ArrowUp: -4, ArrowRight: 4, ArrowDown: 4 }[event.key];
    if (by) move(place + by);
  };
  return (
    <hr
      ref={bar}
      class="splitter"
      tabIndex={0}
      aria-label={`Resize the ${name}`}
      aria-orientation={isHorizontal ? "horizontal" : "vertical"}
      aria-valuenow={Math.round(place)}
      onPointerDown={(event) => event.currentTarget.setPointerCapture(event.pointerId)}
      onPointerMove={drag}
      onKeyDown={press}
    />
  );
}
