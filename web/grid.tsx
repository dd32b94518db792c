import type { ComponentChildren } from "preact";

interface Props {
  heads: string[];
  children: ComponentChildren;
  /** It scrolls with the table. */
  after?: ComponentChildren;
}

export function Grid({ heads, children, after }: Props) {
  return (
    <div class="scrolls">
      <table>
        <thead>
          <tr>
            {heads.map((head) => (
              <th key={head}>{head}</th>
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
      {after}
    </div>
  );
}
