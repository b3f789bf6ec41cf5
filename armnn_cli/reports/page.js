"use strict";

// A click on a heading sorts its table: largest or A first, and the other way on a second click.
function sortBy(heading) {
  const numeric = heading.classList.contains("number");
  const largestFirst = numeric && heading.cellIndex > 0;
  const current = heading.getAttribute("aria-sort");
  const descending = current ? current === "ascending" : largestFirst;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");

  const key = (row) => row.cells[heading.cellIndex].dataset.key ?? row.cells[heading.cellIndex].textContent;
  const compare = (a, b) => (numeric ? key(a) - key(b) : key(a).localeCompare(key(b)));
  const body = heading.closest("table").tBodies[0];
  body.append(...[...body.rows].sort((a, b) => (descending ? compare(b, a) : compare(a, b))));
}

for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => sortBy(heading));
}

// A layer's row, its bar and its dot are lit together, and are filtered together.
const views = new Map();
for (const element of document.querySelectorAll("[data-row]")) {
  const same = views.get(element.dataset.row) ?? [];
  views.set(element.dataset.row, same);
  same.push(element);
  const light = (on) => same.forEach((view) => view.classList.toggle("lit", on));
  element.addEventListener("pointerenter", () => light(true));
  element.addEventListener("pointerleave", () => light(false));
}

document.getElementById("filter").addEventListener("input", (event) => {
  const wanted = event.target.value.trim().toLowerCase();
  for (const row of document.getElementById("layers").tBodies[0].rows) {
    const unwanted = !row.textContent.toLowerCase().includes(wanted);
    views.get(row.dataset.row).forEach((view) => view.classList.toggle("unwanted", unwanted));
  }
});
