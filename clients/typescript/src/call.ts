import { onAbort, pause } from "./abort.js";
import { fromMilliseconds, milliseconds } from "./duration.js";
import type { Entry, Json, Written } from "./entry.js";
import { CallFailedError, InDoubtError, InvalidError, NotFoundError, TryAgainError, unless } from "./errors.js";
import type { CallOptions } from "./options.js";
import type { Session } from "./session.js";

/** The data of a result entry, as `Claim.reply` and `tupled work` write it. */
export interface CallResult<Output = Json, Input = Json> {
  job: string;
  /** It is missing if `input_omitted` is set. */
  input: Input;
  /** The result would have been over a limit with its input. */
  input_omitted?: true;
  output: Output;
}

/** For a server that removes the request first and writes the result just after. */
const GRACE = 1000;

export async function call<T>(session: Session, type: string, data: unknown, options: CallOptions): Promise<T | null> {
  // Someone is waiting, and would rather hear of a failure than sit through an hour of retries.
  const { result, wait = "forever", signal, max_attempts = 1, ...placement } = options ?? {};
  if (typeof result !== "string") throw new InvalidError("call needs the option result: the type of the answer");
  const deadline = performance.now() + milliseconds(wait, "wait");
  signal?.throwIfAborted();
  // The write is not aborted with the call, because its id is needed to withdraw it.
  const writing = session.request<Written>("write", { type, data, max_attempts }, placement);
  /** Whether the request was still there. */
  const withdraw = async (): Promise<boolean> => {
    const { id } = await writing;
    return (await unless(NotFoundError, session.requestWhileClosing("delete", { id }))) !== null;
  };
  /** The request may have been served just then, and nobody else would collect its result. */
  const abandon = async (): Promise<void> => {
    await withdraw();
    await session.undone();
    await session.requestWhileClosing("purge", { type: result, pattern: { job: (await writing).id } });
  };
  const ended = new AbortController();
  const listeners = [signal, session.closing].map((source) =>
    onAbort(source, () => {
      ended.abort(source?.reason);
      session.track(abandon());
    }),
  );
  let id: string | undefined;
  try {
    const aborted = new Promise<never>((_, reject) => onAbort(ended.signal, () => reject(ended.signal.reason)));
    ({ id } = await Promise.race([writing, aborted]));
    const common = { as: placement.as, signal: ended.signal };
    const answerTo = { type: result, pattern: { job: id } };
    const left = fromMilliseconds(deadline - performance.now());
    const answer = await awaitAnswer<T>(session, answerTo, { type, id }, { ...common, wait: left });
    const show = () => unless(NotFoundError, session.request<Entry<unknown>>("show", { id }, common));
    if (answer === GONE) {
      // The take that was given up may have won the result, with its reply still on the way.
      await Promise.race([session.undone(), aborted]);
      const late = await session.request<T | null>("take", answerTo, { ...common, wait: 0 });
      if (late !== null) return late;
      throw failure(id, await show());
    }
    if (answer !== null) return answer;
    const request = await show();
    if (request?.state === "dead") throw failure(id, request);
    if (request && (await withdraw())) {
      if (request.error === undefined) return null;
      throw failure(id, request);
    }
    // It was served just as the time ran out, and nobody else would collect the result.
    return await session.request<T | null>("take", answerTo, { ...common, wait: 0 });
  } catch (error) {
    // A dead request stays, to be looked at and retried.
    if (!(error instanceof CallFailedError) && !ended.signal.aborted) session.track(abandon());
    if (id === undefined || !(error instanceof TryAgainError)) throw error;
    throw new InDoubtError(`the request ${id} was written and may have been served (${error.message})`, {
      cause: error,
    });
  } finally {
    for (const forget of listeners) forget();
  }
}

const GONE = Symbol("the request is gone or dead");

async function awaitAnswer<T>(
  session: Session,
  answerTo: object,
  request: { type: string; id: string },
  options: Pick<CallOptions, "as" | "signal" | "wait">,
): Promise<T | null | typeof GONE> {
  const losers = new AbortController();
  const forget = onAbort(options.signal, () => losers.abort(options.signal?.reason));
  const { signal } = losers;
  const steps = [{ op: "absent", ...request }];
  let isGone = false;
  const taking = session.request<T | null>("take", answerTo, { ...options, signal });
  const watching = session.request("atomic", { steps }, { as: options.as, signal }).then(async () => {
    isGone = true;
    await pause(GRACE, signal);
    return null;
  });
  try {
    return (await Promise.race([taking, watching])) ?? (isGone ? GONE : null);
  } finally {
    forget();
    losers.abort();
  }
}

function failure(id: string, request: Entry<unknown> | null): CallFailedError {
  const fate = request ? `failed: ${request.error ?? "no reason was given"}` : "was removed or expired, with no result";
  return new CallFailedError(`the request ${id} ${fate}`, request);
}
