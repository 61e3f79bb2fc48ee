// Not a module, so that it runs before the first paint.
{
  const root = document.documentElement;
  // Storage can be forbidden, as it often is in a frame.
  const stored = (use) => {
    try {
      return use(localStorage);
    } catch {
      return null;
    }
  };
  root.dataset.theme = stored((storage) => storage.getItem("theme")) ?? "";
  document.addEventListener("click", ({ target }) => {
    if (target.id !== "theme") return;
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
    root.dataset.theme = next === system ? "" : next;
    stored((storage) => storage.setItem("theme", root.dataset.theme));
  });
}
