// The monitor's own page: calls in progress, one call, and the tabs that lead to the history.

function LiveCalls({ place: { q = "" }, replace }) {
  const rows = memoryOf("live rows");
  const load = (signal) => ask("live", { q, also: (rows.rows ?? []).map(({ call }) => call.id) }, signal);
  const state = usePolling(memoryOf("live"), q, LIVE, load), { answer } = state;
  const none = answer?.calls ? "No call in progress matches." : "No calls yet. They appear as their packets arrive.";
  const streams = Object.values(answer?.states ?? {}).reduce((sum, count) => sum + count, 0);
  return html`
    <div class="filters" role="search">
      <${SearchBox} value=${q} hint=${SEARCH_HINT} onChange=${(q) => replace(link("live", { q }))} />
    </div>
    <${Current} state=${state}>
      ${answer && html`
        <${Warnings} warnings=${answer.warnings} />
        <div class="tiles">
          <${Tile} value=${answer.calls} name="calls in progress" />
          <${Tile} value=${answer.bad_calls} name="bad now" colour=${answer.bad_calls ? "red" : "green"} />
          <${Tile} value=${answer.poor_calls} name="poor now" colour=${answer.poor_calls ? "orange" : "green"} />
          <${Tile} value=${answer.states.scored ?? 0} name="of ${counted(streams, "stream")} scored" />
        </div>
        <${UpdatingList} memory=${rows} search=${state.key} calls=${answer.worst} others=${answer.also} inProgress>
          ${!answer.matching_calls && none}
          ${answer.matching_calls > PAGE_OF_CALLS && `The worst ${PAGE_OF_CALLS} of ${counted(answer.matching_calls, "call")}.`}
        <//>`}
    <//>
  `;
}

// By its `id`, or by its Call-ID as `call`. It is looked for among those in progress, and then in the history.
function OneCall({ place: { id, call: callId }, back }) {
  const memory = useRef({}).current;
  async function load(signal) {
    const known = memory.answer?.call, name = known?.id ?? id ?? callId;
    let call = known && !known.in_progress ? known : null, isLive = false;
    if (!call && data.live) isLive = Boolean((call = await ask(`live/${encodeURIComponent(name)}`, {}, signal)));
    if (!call && data.history) [call] = (await ask("calls", { [known || id ? "id" : "call"]: name, limit: 1 }, signal)).calls;
    const wantsEvidence = data.evidence && call?.findings.some(({ severity }) => severity === "bad");
    return { call: call ?? known, isLive, evidence: wantsEvidence ? await ask(`evidence/${call.id}`, {}, signal) : null };
  }
  const state = usePolling(memory, id ?? callId, LIVE, load), { call, isLive, evidence } = state.answer ?? {};
  return html`<${Current} state=${state}>
    ${state.answer && !call && html`
      <a href=${back}>← All calls</a><p class="warning" role="alert">This call is not in progress, and not in the history.</p>`}
    ${call && html`<${CallView} call=${call} back=${back} isLive=${isLive} Extra=${evidence && Player}>
      ${evidence && html`<${Download} call=${call} evidence=${evidence} />`}
    <//>`}
  <//>`;
}

const VIEWS = [
  data.live && { name: "live", title: "Live", View: LiveCalls },
  data.history && { name: "past", title: "Past calls", View: PastCalls },
  data.history && { name: "summary", title: "Summary", View: Summary },
].filter(Boolean);

function LivePage() {
  const [place, replace] = usePlace(), isCall = Boolean(place.id || place.call);
  const list = useRef({ view: VIEWS[0], hash: link(VIEWS[0].name) }).current; // The one shown, or last shown.
  if (!isCall) {
    list.view = VIEWS.find(({ name }) => name in place) ?? VIEWS[0];
    list.hash = location.hash || link(list.view.name);
  }
  const tabs = [
    VIEWS.map((view) => html`<a href=${link(view.name)} aria-current=${view === list.view ? "page" : null}>${view.title}</a>`),
    data.whip && html`<a href="send">Test this browser</a>`,
  ];
  return html`<${Frame} title=${isCall ? "Call" : list.view.title} home=${link(VIEWS[0].name)} tabs=${tabs}>
    ${isCall
      ? html`<${OneCall} key=${location.hash} place=${place} back=${list.hash} />`
      : html`<${list.view.View} place=${place} replace=${replace} />`}
  <//>`;
}

start(LivePage);
