// Sorts and searches the table #rows. It only reads cells as text, and never writes markup.
const table = document.getElementById("rows");
if (table) {
  const rows = [...table.tBodies[0].rows];
  const headings = [...table.tHead.rows[0].cells];
  const texts = rows.map((row) => [...row.cells].map((cell) => cell.textContent).join("\n").toLowerCase());
  const asNumber = (text) => (text === "" ? -Infinity : Number(text.replaceAll(",", "").replace("∞", "Infinity")));
  const collator = new Intl.Collator("en", { numeric: true });

  document.getElementById("search").addEventListener("input", (event) => {
    const words = event.target.value.toLowerCase().split(/\s+/).filter(Boolean);
    rows.forEach((row, at) => (row.hidden = !words.every((word) => texts[at].includes(word))));
    const found = rows.filter((row) => !row.hidden).length;
    document.getElementById("found").textContent = words.length ? `${found} of ${rows.length} rows` : "";
  });

  headings.forEach((heading, column) =>
    heading.addEventListener("click", () => {
      const sign = heading.ariaSort === "ascending" ? -1 : 1;
      headings.forEach((other) => (other.ariaSort = null));
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      const text = (row) => row.cells[column].textContent;
      const numeric = rows.every((row) => !Number.isNaN(asNumber(text(row))));
      const compare = numeric ? (a, b) => asNumber(a) - asNumber(b) || 0 : collator.compare;
      table.tBodies[0].append(...[...rows].sort((a, b) => sign * compare(text(a), text(b))));
    }),
  );
}
