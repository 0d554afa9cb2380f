"use strict";
for (const block of document.querySelectorAll(".table")) {
  const body = block.querySelector("tbody");
  const search = block.querySelector(":scope > input");
  const more = block.querySelector(":scope > .more");
  const rows = [...body.rows].map((row) => ({ row, text: null }));
  const step = Number(block.dataset.shown);
  let shown = step;

  const textOf = (entry) =>
    (entry.text ??= [...entry.row.cells].map((cell) => cell.textContent).join(" ").toLowerCase());

  const draw = () => {
    const words = (search?.value ?? "").toLowerCase().split(/\s+/).filter(Boolean);
    const fitting = rows.filter((entry) => words.every((word) => textOf(entry).includes(word)));
    const visible = fitting.slice(0, shown).map(({ row }) => row);
    // Rows stay in the document, so that a form field in a hidden one keeps its value and can be found.
    for (const row of body.querySelectorAll(":scope > tr:not([hidden])")) row.hidden = true;
    for (const row of visible) body.appendChild(row).hidden = false;
    if (more) {
      more.hidden = fitting.length <= shown;
      more.textContent = `Show more (${(fitting.length - shown).toLocaleString("en")} left)`;
    }
  };

  search?.addEventListener("input", () => ((shown = step), draw()));
  more?.addEventListener("click", () => ((shown *= 4), draw()));

  const headings = [...block.querySelector("thead").rows[0].cells];
  const byText = new Intl.Collator(undefined, { numeric: true }).compare;
  headings.forEach((heading, column) =>
    heading.addEventListener("click", () => {
      const numeric = heading.classList.contains("number");
      const down = heading.ariaSort ? heading.ariaSort === "ascending" : numeric;
      headings.forEach((other) => (other.ariaSort = null));
      heading.ariaSort = down ? "descending" : "ascending";
      for (const entry of rows) {
        const cell = entry.row.cells[column];
        const text = cell.dataset.key ?? cell.textContent;
        entry.key = numeric ? parseFloat(text.replaceAll(",", "")) || 0 : text;
      }
      rows.sort((a, b) => (down ? -1 : 1) * (numeric ? a.key - b.key : byText(a.key, b.key)));
      draw();
    }),
  );
}
