const search = document.getElementById("search");
const flows = [...document.querySelectorAll(".flow")];

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  for (const flow of flows) {
    flow.hidden = !words.every((word) => flow.dataset.words.toLowerCase().includes(word));
  }
  document.getElementById("no-match").hidden = flows.some((flow) => !flow.hidden);
}

function reveal(hash) {
  const flow = document.getElementById(hash.slice(1));
  if (!flows.includes(flow)) return;
  search.value = "";
  filter();
  flow.open = true;
  flow.scrollIntoView();
  flow.querySelector("summary").focus();
}

search.hidden = false;
search.addEventListener("input", filter);
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});
// A second click on the same link changes no hash, so clicks are followed here.
addEventListener("click", (event) => {
  const hash = event.target.closest("a")?.getAttribute("href");
  if (hash) setTimeout(reveal, 0, hash);
});
addEventListener("hashchange", () => reveal(location.hash));
reveal(location.hash);

// A large cascade opens where something happened.
const cascade = document.getElementById("cascade");
const notable = cascade.querySelector(".failed") ?? cascade.querySelector(".built");
if (notable) {
  const [frame, box] = [cascade, notable].map((element) => element.getBoundingClientRect());
  cascade.scrollTo(box.left - frame.left - frame.width / 2, box.top - frame.top - frame.height / 2);
}
