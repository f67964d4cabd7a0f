// The page reads without this script, so the filter is shown only where it runs.
const form = document.getElementById("filter");
const entries = [...document.querySelectorAll("[data-for]")].map((row) => {
  const article = document.getElementById(row.dataset.for);
  return { row, article, text: `${row.textContent} ${article.dataset.codes}`.toLowerCase() };
});

function filter() {
  const words = form.elements.words.value.toLowerCase().split(/\s+/);
  const status = form.elements.status.value;
  let shown = 0;
  for (const { row, article, text } of entries) {
    const matches = (!status || row.dataset.status === status) && words.every((word) => text.includes(word));
    row.hidden = article.hidden = !matches;
    shown += matches;
  }
  // A filtered page, on screen or on paper, must not pass for the whole fleet.
  form.querySelector("output").textContent = shown < entries.length ? `Filtered: ${shown} of ${entries.length} are shown.` : "";
}

form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
form.hidden = false;
filter();
