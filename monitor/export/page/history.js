// The views of the history: the search for calls, and the summary. Their filters are in the address.

const FILTERS = {
  q: null, at: null, verdict: null, finding: null, user_agent: null, worse_than: null,
  // These have no field of their own, and show as labels.
  group: "Group", party: "Party", codec: "Codec", number: "Number", since: "Since", until: "Until",
};
const RANKINGS = { group: "Trunks", user_agent: "User agents", party: "Parties", codec: "Codecs", day: "Days" };

const filtersOf = (place) => Object.fromEntries(Object.entries(place).filter(([name, value]) => Object.hasOwn(FILTERS, name) && value));

function Filters({ filters, onChange }) {
  const set = (name) => (value) => onChange({ ...filters, [name]: value });
  const box = (name, hint, wide) => html`<${SearchBox} value=${filters[name]} hint=${hint} wide=${wide} onChange=${set(name)} />`;
  const choice = (name, options) => html`
    <select aria-label=${name} value=${filters[name] ?? ""} onChange=${({ target }) => set(name)(target.value)}>
      <option value="">Any ${name}</option>
      ${options.map(([value, words]) => html`<option value=${value}>${words}</option>`)}
    </select>`;
  const labels = Object.keys(filters).filter((name) => FILTERS[name]).map((name) =>
    html`<button type="button" title="Remove this filter" onClick=${() => set(name)("")}>${FILTERS[name]}: ${filters[name]} ×</button>`);
  return html`<div class="filters" role="search">
    ${box("q", SEARCH_HINT, true)}${box("at", "When: 5pm, Jan 4, 17:30-18:00, last week", true)}
    ${choice("verdict", ["bad", "failed", "poor", "good", "unscored"].map((verdict) => [verdict, verdict]))}
    ${choice("finding", Object.entries(KINDS))}${box("user_agent", "User agent")}${box("worse_than", "MOS under")}${labels}
  </div>`;
}

function PastCalls({ place, replace }) {
  const filters = filtersOf(place), query = { ...filters, zone: ZONE };
  const page = { ...query, limit: PAGE_OF_CALLS, ...(place.after && { after: place.after }) };
  const state = usePolling(memoryOf("past"), JSON.stringify(page), HISTORY, (signal) => ask("calls", page, signal));
  const { calls, next } = state.answer ?? {};
  return html`
    <${Filters} filters=${filters} onChange=${(filters) => replace(link("past", filters))} />
    <${Current} state=${state}>
      ${calls && html`<${UpdatingList} memory=${memoryOf("past rows")} search=${state.key} calls=${calls}>
        ${!calls.length && "No call in the history matches."}
        ${place.after && html`<a href=${link("past", filters)}>← Latest</a>`}
        ${next && html`<a href=${link("past", { ...filters, after: next })}>Older calls →</a>`}
        ${calls.length > 0 && html`<a class="last" href=${urlOf("calls", { ...query, format: "csv" })} download="calls.csv">Download as CSV</a>`}
      <//>`}
    <//>
  `;
}

function SummaryRow({ row, by, filters }) {
  const name = row[by], trend = row.trend.map((share, step) => ({ start_seconds: step, end_seconds: step + 1, share }));
  const href = name == null ? null : link("past", { ...filters, [by === "day" ? "at" : by]: name });
  return html`<a class="row ranking" href=${href}>
    <div class="who">${name ?? "Not known"}</div>
    <div data-name="calls">${row.calls.toLocaleString()}</div>
    <div data-name="bad" class=${row.bad_ratio ? "red" : "grey"}>${percent(row.bad_ratio)}</div>
    <div class="top">${kindOf(row.top_finding) ?? "–"}</div>
    <div data-name="failed" class=${row.failed_ratio ? "purple" : "grey"}>${percent(row.failed_ratio)}</div>
    <div data-name="set-up">${tenths(row.setup_seconds)}</div>
    <${Sparkline} timeline=${trend} field="share" range=${[0, Math.max(0.1, ...row.trend)]} colour=${row.bad_ratio ? "red" : "grey"} />
  </a>`;
}

function Summary({ place, replace }) {
  const filters = filtersOf(place), by = Object.hasOwn(RANKINGS, place.by) ? place.by : "group", query = { ...filters, by, zone: ZONE };
  const load = async (signal) => ({ ...(await ask("summary", query, signal)), by, filters });
  const state = usePolling(memoryOf("summary"), JSON.stringify(query), { ...HISTORY, every: 30_000 }, load), { answer } = state;
  const tab = ([name, words]) =>
    html`<a href=${link("summary", { ...filters, by: name })} aria-current=${name === by ? "page" : null}>${words}</a>`;
  const headings = ["Calls", "Bad", "Top finding", "Failed", "Set-up", "Share bad over time"];
  return html`
    <nav class="rankings">${Object.entries(RANKINGS).map(tab)}</nav>
    <${Filters} filters=${filters} onChange=${(filters) => replace(link("summary", { ...filters, by }))} />
    <${Current} state=${state}>
      ${answer && html`<div class="card list">
        <div class="row ranking head">
          <small class="who">The worst first</small>${headings.map((text, at) => html`<small class=${at === 2 && "top"}>${text}</small>`)}
        </div>
        ${answer.rows.map((row) => html`<${SummaryRow} key=${row[answer.by]} row=${row} by=${answer.by} filters=${answer.filters} />`)}
        <div class="foot">${!answer.rows.length && "No call in the history matches."}</div>
      </div>`}
    <//>
  `;
}
