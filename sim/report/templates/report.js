// Contents, sorting, filtering and printing. The page is complete without any of it.
"use strict";
const SECONDS = { min: 60, h: 3600, d: 86400 };
const names = new Intl.Collator("en", { numeric: true });

// The first number in a cell, with times in seconds: "−2.5 ± 2.3 h" is −9000.
function amount(text) {
  if (text.startsWith("none")) return 0;
  const found = /([−-]?\d[\d,]*\.?\d*)(?:\s±\s[\d,.]+)?(?:\s(min|h|d)\b)?/.exec(text);
  if (!found) return NaN;
  return Number(found[1].replace("−", "-").replaceAll(",", "")) * (SECONDS[found[2]] ?? 1);
}

function make(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

// Numbers go down at first and names up; then the other way; then back to the page's order.
function sortBy(header, headers, rows) {
  const isText = header.classList.contains("text");
  const turns = isText ? [null, "ascending", "descending"] : [null, "descending", "ascending"];
  const order = turns[(turns.indexOf(header.getAttribute("aria-sort")) + 1) % 3];
  headers.forEach((other) => other.removeAttribute("aria-sort"));
  const keyed = rows.map((row) => {
    const text = row.cells[header.cellIndex].textContent.trim();
    return { row, key: isText ? text : amount(text) };
  });
  if (order) {
    header.setAttribute("aria-sort", order);
    const sign = order === "ascending" ? 1 : -1;
    keyed.sort((a, b) => isText ? sign * names.compare(a.key, b.key)
      : isNaN(a.key) - isNaN(b.key) || sign * (a.key - b.key) || 0);
  }
  header.closest("table").tBodies[0].append(...keyed.map(({ row }) => row));
}

for (const table of document.querySelectorAll("table.rows")) {
  const rows = [...table.querySelectorAll("tbody tr")];
  const headers = [...table.querySelectorAll("thead th")];
  for (const header of rows.length > 1 ? headers : []) {
    const button = make("button", { title: "Sort", onclick: () => sortBy(header, headers, rows) });
    button.append(...header.childNodes);
    header.append(button);
  }
  if (rows.length > 40) {
    const box = make("input", { type: "search", placeholder: "Find a name", ariaLabel: "Find a name" });
    box.oninput = () => rows.forEach((row) => {
      row.hidden = !row.querySelector("th").textContent.toLowerCase().includes(box.value.toLowerCase());
    });
    table.parentElement.before(box);
  }
}

for (const heading of document.querySelectorAll("main h2[id]")) {
  document.querySelector("nav").append(make("a", { href: `#${heading.id}`, textContent: heading.textContent }));
}

// With the details folded, only the first page is printed.
let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("#rest[open] details:not([open], .keys)")];
  folded.forEach((details) => { details.open = true; });
});
addEventListener("afterprint", () => folded.forEach((details) => { details.open = false; }));
