// Review mode. `review` holds each trace's label offsets, so nothing here counts characters.
const Z = 1.959964;
const byId = (id) => document.getElementById(id);
const shown = new Map([...byId("traces").children].map((each) => [each.dataset.name, each]));
// Each decision is { queue, name, lastKept }, where lastKept is a sentence's index, or null for a skip.
let decisions = [], isSaved = true, name, lastKept;

function remember(use) {
  try {
    use(localStorage);
  } catch {
    isSaved = false;
  }
}

function labelled() {
  const labels = new Map();
  for (const each of decisions.filter(({ lastKept }) => lastKept !== null)) {
    const isRandom = each.queue === "random" || labels.get(each.name)?.queue === "random";
    labels.set(each.name, { ...each, queue: isRandom ? "random" : "unsure" });
  }
  return labels;
}

function wilson(count, total) {
  const centre = count + Z * Z / 2, reach = Z * Math.sqrt(count * (total - count) / total + Z * Z / 4);
  return [centre - reach, centre + reach].map((edge) => Math.max(0, edge) / (total + Z * Z));
}

function showRate() {
  const random = [...labelled().values()].filter(({ queue }) => queue === "random");
  const early = random.filter((each) => each.lastKept >= review.traces[each.name].provesEarly).length;
  const skipped = decisions.filter((each) => each.queue === "random" && each.lastKept === null).length;
  const [rate, low, high] = [early / random.length, ...wilson(early, random.length)].map((x) => `${(100 * x).toFixed(1)}%`);
  byId("rate").textContent = [
    random.length ? `Cut too early: ${early} of ${random.length} random traces, ${rate} (${low} to ${high}).` : "No random trace is reviewed yet.",
    skipped ? `${skipped} skipped, which this leaves out.` : "",
    isSaved ? "" : "This browser does not save your work, so download it before you leave.",
  ].join(" ").trim();
}

function showNext() {
  const queue = byId("queue").value, names = review.queues[queue];
  // A trace that was labelled as unsure still comes up in the random queue, which would be biased without it.
  const done = new Set(decisions.filter((each) => queue === "unsure" || each.queue === queue).map((each) => each.name));
  const waiting = names.filter((each) => !done.has(each));
  name = waiting[0];
  byId("progress").textContent = `${names.length - waiting.length} of ${names.length} done`;
  showRate();
  for (const [id, part] of [["asked", ".question"], ["sentences", ".line"], ["replied", ".reply"]]) {
    byId(id).replaceChildren(...[...shown.get(name)?.querySelectorAll(part) ?? []].map((each) => each.cloneNode(true)));
    byId(id).hidden = id !== "sentences" && !byId(id).children.length;
    byId(id).scrollTop = id === "replied" ? byId(id).scrollHeight : 0;
  }
  byId("map").hidden = !name;
  if (!name) {
    byId("sentences").textContent = "This queue is finished. Download the labels, and give them to hcc audit --labels, hcc clean --corrections or hcc train.";
    return;
  }
  const { mentions, ends, cut } = review.traces[name];
  byId("map").replaceChildren(...mentions.map((index) => {
    const mark = document.createElement("i");
    mark.style.left = `${100 * (index + 1) / ends.length}%`;
    byId("sentences").children[index].classList.add("mention");
    return mark;
  }));
  moveTo(labelled().get(name)?.lastKept ?? cut);
}

function moveTo(index, scrolls = true) {
  if (!name || index === undefined) return;
  const pane = byId("sentences"), lines = [...pane.children], { neverRemoved } = review.traces[name];
  lastKept = Math.min(Math.max(index, 0), lines.length - 1);
  lines.forEach((line, at) => {
    line.classList.toggle("removed", at > lastKept && !neverRemoved.includes(at));
    line.classList.toggle("last", at === lastKept);
  });
  byId("map").style.setProperty("--kept", `${100 * (lastKept + 1) / lines.length}%`);
  if (scrolls) pane.scrollTop = lines[lastKept].offsetTop + lines[lastKept].offsetHeight - 0.6 * pane.clientHeight;
}

function save() {
  remember((storage) => storage.setItem(review.storage, JSON.stringify(decisions)));
  showNext();
}

function decide(lastKept) {
  if (!name) return;
  decisions.push({ queue: byId("queue").value, name, lastKept });
  save();
}

const actions = {
  accept: () => decide(lastKept),
  whole: () => decide(review.traces[name]?.ends.length - 1),
  skip: () => decide(null),
  earlier: () => moveTo(lastKept - 1),
  later: () => moveTo(lastKept + 1),
  previousMention: () => moveTo(review.traces[name]?.mentions.findLast((index) => index < lastKept)),
  nextMention: () => moveTo(review.traces[name]?.mentions.find((index) => index > lastKept)),
  close: () => byId("review").close(),
  undo() {
    byId("queue").value = decisions.pop()?.queue ?? byId("queue").value;
    save();
  },
  download() {
    const lines = [...labelled().values()].map(({ name, lastKept, queue }) => {
      const { row, ends } = review.traces[name];
      return `${JSON.stringify({ ...row, cut_end: ends[lastKept], queue })}\n`;
    });
    const href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
    Object.assign(document.createElement("a"), { href, download: "labels.jsonl" }).click();
  },
};
const keys = {
  enter: "accept", w: "whole", s: "skip", u: "undo",
  arrowup: "earlier", arrowdown: "later", arrowleft: "previousMention", arrowright: "nextMention",
};

byId("open-review").addEventListener("click", () => {
  if (isSaved) remember((storage) => { decisions = JSON.parse(storage.getItem(review.storage)) ?? []; });
  byId("queue").value = decisions.at(-1)?.queue ?? "random";
  byId("review").showModal();
  showNext();
});
byId("queue").addEventListener("change", () => {
  showNext();
  byId("sentences").focus();
});
byId("review").addEventListener("keydown", (event) => {
  const action = keys[event.key.toLowerCase()];
  const isTheBrowsers = event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select");
  if (!action || isTheBrowsers || (action === "accept" && event.target.matches("button"))) return;
  event.preventDefault();
  // A key that is held down moves the cut, and never labels traces unseen.
  if (!event.repeat || event.key.startsWith("Arrow")) actions[action]();
});
byId("review").addEventListener("click", ({ target, clientX }) => {
  const pane = byId("sentences"), line = target.closest(".line"), button = target.closest("button");
  if (line) moveTo([...pane.children].indexOf(line), false);
  if (target.closest("#map")) {
    const { left, width } = byId("map").getBoundingClientRect();
    moveTo(Math.floor((clientX - left) / width * pane.children.length));
  }
  if (button) actions[button.dataset.action]();
  if (button || target.closest("#map")) pane.focus();
});
