// Each list of tabs shows one of its panels, by click, arrow keys, Home and End.
function connect(list, panels) {
  const tabs = [...list.children];
  const show = (chosen) =>
    tabs.forEach((tab, index) => {
      tab.setAttribute("aria-selected", index === chosen);
      tab.tabIndex = index === chosen ? 0 : -1;
      panels[index].hidden = index !== chosen;
    });
  tabs.forEach((tab, index) => {
    tab.addEventListener("click", () => show(index));
    tab.addEventListener("keydown", (event) => {
      const moves = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: tabs.length - 1 };
      const next = moves[event.key];
      if (!tabs[next]) return;
      event.preventDefault();
      show(next);
      tabs[next].focus();
    });
  });
  show(0);
}

const episodes = document.querySelectorAll(".episode");
for (const list of document.querySelectorAll(".tabs")) connect(list, episodes);
for (const one of episodes) connect(one.querySelector(".timeline"), one.querySelectorAll(".step"));
