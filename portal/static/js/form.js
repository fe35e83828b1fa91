// A forecast is asked for whenever files are chosen. It needs their code, and their data may be hundreds of megabytes.

const forecast = document.getElementById("forecast");

const LARGEST_PROJECT = 64 << 20; // it is sent again whenever its entry point changes

forecast?.addEventListener("htmx:configRequest", (event) => {
  const { formData } = event.detail;
  const { suffixes, projectSuffixes, largest, most, mostScript } = forecast.dataset;
  const script = formData.get("script");
  const isProject = projectSuffixes.split(" ").some((suffix) => script?.name?.toLowerCase().endsWith(suffix));
  if (isProject && script.size > LARGEST_PROJECT) {
    event.preventDefault();
    forecast.replaceChildren(Object.assign(document.createElement("p"), {
      className: "hint",
      textContent: `${script.name} is too large to be read before it is submitted.`,
    }));
    document.getElementById("forecast-brief").replaceChildren();
    return;
  }
  // One byte over the limit is enough for the portal to see that it is too large.
  if (!isProject && script?.size > mostScript) {
    formData.set("script", script.slice(0, Number(mostScript) + 1), script.name);
  }

  const files = formData.getAll("files").sort((one, other) => one.size - other.size);
  formData.delete("files");
  let room = Number(most);
  for (const file of files) {
    const isCode = suffixes.split(" ").some((suffix) => file.name?.endsWith(suffix));
    if (isCode && file.size <= largest && (room -= file.size) >= 0) formData.append("files", file);
  }
});
