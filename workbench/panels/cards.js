// Shows HTML, and reports a click or Enter on any element that has `data-pick`.

function render({ model, el }) {
  const draw = () => (el.innerHTML = model.get("html"));
  const pick = (event) => {
    const picked = event.target.closest("[data-pick]");
    if (picked) model.send({ data: Number(picked.dataset.pick) });
  };
  el.addEventListener("click", pick);
  el.addEventListener("keydown", (event) => event.key === "Enter" && event.target.tagName !== "BUTTON" && pick(event));
  model.on("change:html", draw);
  model.on("msg:custom", () => el.scrollIntoView({ block: "nearest", behavior: "smooth" }));
  draw();
}

export default { render };
