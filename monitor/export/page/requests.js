// Asking the monitor, again and again, and saying so when what is shown is no longer current.

const LIVE = { every: 1000, patience: 5000 }, HISTORY = { every: 5000, patience: 60_000 }; // In milliseconds.

// The monitor's own "no" to a request, as opposed to a failure to reach it.
class Refusal extends Error {}

// Not relative to the page's own address, which may hold a user name and token that `fetch` refuses.
const urlOf = (path, parameters = {}) =>
  new URL(`api/${path}?${new URLSearchParams(parameters)}`, location.origin + location.pathname).href;

// The response, or null if there is no such thing. The body of an error is shown only if it is the monitor's JSON.
async function request(path, parameters, signal) {
  const response = await fetch(urlOf(path, parameters), { signal });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  if (error && response.status === 404) return null;
  if (error && response.status === 400) throw new Refusal(error);
  throw Object.assign(new Error(), { reason: error ?? `HTTP ${response.status}` });
}

const ask = async (...what) => (await request(...what))?.json();

// Calls `load(signal)` now, whenever `key` changes, and then at this pace while the page is visible.
// `memory` keeps the latest `answer` with its `key` and `time`, and any `error` since. Those are returned, with
// `isAwaited` while that answer is an old one, or is to another question.
function usePolling(memory, key, { every, patience }, load) {
  const redraw = useRedraw();
  useEffect(() => {
    const left = new AbortController();
    let timer, isAsking = false;
    async function poll() {
      clearTimeout(timer);
      if (document.hidden || isAsking) return;
      isAsking = true;
      const began = Date.now();
      const outcome = await load(AbortSignal.any([left.signal, AbortSignal.timeout(patience)])).then(
        (answer) => ({ answer, key, time: Date.now(), error: null }),
        (error) => ({ error }),
      );
      isAsking = false;
      if (left.signal.aborted) return;
      Object.assign(memory, outcome);
      redraw();
      timer = setTimeout(poll, Math.max(every, 4 * (outcome.error ? 0 : Date.now() - began))); // Slow searches repeat seldom.
    }
    poll();
    document.addEventListener("visibilitychange", poll);
    return () => {
      left.abort();
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", poll);
    };
  }, [key]);
  return { ...memory, isAwaited: memory.key !== key || Date.now() - memory.time > every + patience };
}

// The children, greyed under a banner while they are out of date. The banner stays in view and moves nothing.
function Current({ state: { error, time, isAwaited }, children }) {
  if (error instanceof Refusal) return html`<p class="warning" role="alert">${error.message}</p>`;
  const since = time ? ` What you see is from ${clock(time)} ${zoneAt(time)}.` : "";
  return html`
    <div class="stack ${error ? "stale" : isAwaited ? "awaited" : ""}">${children}</div>
    ${error && html`<p class="banner" role="alert">The monitor is not answering${error.reason && ` (${error.reason})`}.${since}</p>`}
  `;
}
