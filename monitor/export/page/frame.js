// What every page has: the header, the place that the address names, and small shared parts.

// A place is the address's fragment, read as parameters: `#past&verdict=bad`, `#id=…`.
const currentPlace = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function link(view, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  return `#${[view, new URLSearchParams(given).toString()].filter(Boolean).join("&")}`;
}

// Gives the place, and a function that changes it without a step for Back. Each place keeps its scroll and focus.
function usePlace() {
  const [{ hash, isArrival }, setAddress] = useState({ hash: location.hash });
  const left = useRef(new Map()).current;
  useLayoutEffect(() => {
    if (isArrival) {
      const { top = 0, focused } = left.get(hash) ?? {};
      scrollTo(0, top);
      [...document.querySelectorAll("main a")].find(({ href }) => href === focused)?.focus({ preventScroll: true });
    }
    const leave = ({ newURL }) => {
      const isRow = [...document.querySelectorAll("main a.row")].some(({ href }) => href === newURL);
      left.set(hash, { top: scrollY, focused: isRow ? newURL : null });
      setAddress({ hash: location.hash, isArrival: true });
    };
    addEventListener("hashchange", leave);
    return () => removeEventListener("hashchange", leave);
  }, [hash]);
  const replace = (hash) => {
    history.replaceState(null, "", hash);
    setAddress({ hash: location.hash });
  };
  return [currentPlace(), replace];
}

// An object that outlives its view, so that Back finds the view as it was left.
const memories = new Map();
const memoryOf = (name) => memories.get(name) ?? memories.set(name, {}).get(name);

function useRedraw() {
  const [, setCount] = useState(0);
  return () => setCount((count) => count + 1);
}

// A browser may deny storage, as to a file or in a frame. The theme then lasts until the page closes.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function switchTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
  withStorage((storage) => storage.setItem("theme", style.colorScheme));
}

function start(Page) {
  history.scrollRestoration = "manual";
  document.documentElement.style.colorScheme = withStorage((storage) => storage.getItem("theme")) ?? "";
  preact.render(html`<${Page} />`, document.getElementById("page"));
}

function Frame({ title, home, tabs, children }) {
  useEffect(() => void (document.title = `${title} · callscope`), [title]);
  const hint = "Switch between light and dark";
  return html`
    <header>
      <a class="brand" href=${home}>callscope</a>
      <nav>${tabs}</nav>
      <button class="plain" type="button" title=${hint} aria-label=${hint} onClick=${switchTheme}>◐</button>
    </header>
    <main class="stack">${children}</main>
  `;
}

const Card = ({ heading, children }) => html`<section class="card padded stack"><h2>${heading}</h2>${children}</section>`;
const Badge = ({ word }) => html`<span class="badge ${COLOURS[word]}">${word}</span>`;
const Mos = ({ mos }) => html`<span class="mos ${colourOf(mos)}" title=${wordsFor(mos)}>${rating(mos)}</span>`;
const Warnings = ({ warnings }) => warnings.map((text) => html`<p class="warning" role="status">Warning: ${text}</p>`);

const Tile = ({ value, name, colour }) =>
  html`<div class="card tile"><b class=${colour}>${value.toLocaleString()}</b><small>${name}</small></div>`;

function Facts({ of }) {
  const known = Object.entries(of).filter(([, value]) => value != null && value !== "–");
  return html`<dl>${known.map(([name, value]) => html`<div key=${name}><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>`;
}

// Tells `onChange` once typing has paused. Until then, redrawing leaves the text alone.
function SearchBox({ value = "", hint, onChange, wide }) {
  const input = useRef(), timer = useRef(), latest = useRef();
  latest.current = onChange;
  useLayoutEffect(() => void (input.current.value === value || (input.current.value = value)), [value]);
  useEffect(() => () => clearTimeout(timer.current), []);
  const onInput = () => {
    clearTimeout(timer.current);
    timer.current = setTimeout(() => latest.current(input.current.value), 250);
  };
  return html`<input ref=${input} type="search" class=${wide && "wide"} placeholder=${hint} aria-label=${hint}
    autocomplete="off" onInput=${onInput} />`;
}

const SEARCH_HINT = "Search number, name, address or fault";
