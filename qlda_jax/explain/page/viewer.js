const reveal = new Map(); // For each panel, what shows it.

// A list of tabs shows one of its panels, by click, arrow keys, Home, End and two optional buttons.
function connect(list, panels, previous, next) {
  const tabs = [...list.children];
  let current = 0;
  const show = (chosen) => {
    if (!tabs[chosen]) return;
    current = chosen;
    tabs.forEach((tab, index) => {
      tab.setAttribute("aria-selected", index === chosen);
      tab.tabIndex = index === chosen ? 0 : -1;
      panels[index].hidden = index !== chosen;
    });
    // A button that is really disabled would drop the keyboard's focus.
    previous?.setAttribute("aria-disabled", chosen === 0);
    next?.setAttribute("aria-disabled", chosen === tabs.length - 1);
    list.parentElement.scrollLeft = tabs[chosen].offsetLeft - list.parentElement.clientWidth / 2;
  };
  tabs.forEach((tab, index) => {
    reveal.set(panels[index], () => show(index));
    tab.addEventListener("click", () => show(index));
    tab.addEventListener("keydown", (event) => {
      const moves = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: tabs.length - 1 };
      if (!tabs[moves[event.key]]) return;
      event.preventDefault();
      show(moves[event.key]);
      tabs[current].focus();
    });
  });
  previous?.addEventListener("click", () => show(current - 1));
  next?.addEventListener("click", () => show(current + 1));
  show(0);
}

// Opens whatever hides a link's target.
function follow(hash) {
  const target = document.getElementById(hash.slice(1));
  for (let node = target; node; node = node.parentElement) {
    reveal.get(node)?.();
    if (node.localName === "details") node.open = true;
  }
  target?.scrollIntoView();
}

const episodes = document.querySelectorAll(".episode");
for (const list of document.querySelectorAll(".tabs")) connect(list, episodes);
for (const one of episodes) {
  const [list, ...buttons] = [".timeline", ".previous", ".next"].map((s) => one.querySelector(s));
  connect(list, one.querySelectorAll(".step"), ...buttons);
}
addEventListener("click", (event) => follow(event.target.closest("a")?.hash ?? ""));
addEventListener("hashchange", () => follow(location.hash));
follow(location.hash);
