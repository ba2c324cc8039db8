// Shows HTML. It reports a click or Enter on any element that has `data-pick`, and what is typed
// into any that has `data-note`.

function render({ model, el }) {
  const draw = () => (el.innerHTML = model.get("html"));
  const pick = (event) => {
    const picked = event.target.closest("[data-pick]");
    if (picked) model.send({ data: Number(picked.dataset.pick), action: picked.dataset.action });
  };
  el.addEventListener("click", pick);
  el.addEventListener("keydown", (event) => event.key === "Enter" && event.target.tagName !== "BUTTON" && pick(event));
  el.addEventListener("input", ({ target }) => model.send({ data: Number(target.dataset.note), action: "note", text: target.value }));
  model.on("change:html", draw);
  model.on("msg:custom", () => el.scrollIntoView({ block: "nearest", behavior: "smooth" }));
  draw();
}

export default { render };
