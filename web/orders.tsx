// Gives a live job its orders, and asks before one that may run it to its end.
import { useState } from "preact/hooks";
import { post } from "./api";

interface Refusal {
  message: string;
  /** The order, if it can be confirmed. */
  order?: object;
}

/** `obeyed` is called with each order that the job has taken. */
export function useOrders(job: string, obeyed: (order: object) => void) {
  const [refusal, setRefusal] = useState<Refusal>();
  const give = (order: object) =>
    post("order", { job, careful: true, ...order }).then(
      () => [setRefusal(undefined), obeyed(order)],
      ({ message, needsSure }) => setRefusal({ message, order: needsSure ? order : undefined }),
    );
  const question = refusal && (
    <div class="error bar" role="alert">
      <span>{refusal.message}</span>
      <span class="bar last">
        {refusal.order && (
          <button type="button" onClick={() => give({ ...refusal.order, sure: true })}>
            Run on anyway
          </button>
        )}
        <button type="button" onClick={() => setRefusal(undefined)}>
          {refusal.order ? "Stay" : "Close"}
        </button>
      </span>
    </div>
  );
  return { give, question };
}
