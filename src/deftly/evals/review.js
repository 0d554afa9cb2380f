
const post = async (path, content) => {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(content) }).catch(() => {
    throw new Error("The server cannot be reached. Is deftly view still running?");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
};

// Saves go one after another, so that a slow one cannot overwrite a later one.
const unsaved = new Set();
let saving = Promise.resolve();
const saveAll = () =>
  (saving = saving.then(async () => {
    for (const box of [...unsaved]) {
      const feedback = box.value;
      try {
        await post("feedback", { ...box.dataset, feedback });
        if (box.value !== feedback) continue;
        unsaved.delete(box);
        box.nextElementSibling.textContent = "Saved";
      } catch (error) {
        box.nextElementSibling.textContent = `Not saved. ${error.message}`;
      }
    }
  }));

for (const box of document.querySelectorAll("textarea[data-run]")) {
  box.addEventListener("input", () => {
    unsaved.add(box);
    box.nextElementSibling.textContent = "Saving…";
    saveAll();
  });
}
addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());

document.getElementById("revise")?.addEventListener("click", async ({ target }) => {
  const status = document.getElementById("revision-status");
  const diff = document.getElementById("diff");
  target.disabled = diff.hidden = true;
  status.textContent = "Asking the model…";
  try {
    await saveAll();
    const revision = await post("revision", { ...target.dataset });
    diff.replaceChildren();
    for (const line of revision.diff.split("\n")) {
      const className = { "+": "good", "-": "error", "@": "info" }[line[0]] ?? "";
      diff.append(Object.assign(document.createElement("span"), { className, textContent: line }));
    }
    diff.hidden = false;
    status.textContent = revision.advice;
  } catch (error) {
    status.textContent = error.message;
  }
  target.disabled = false;
});
