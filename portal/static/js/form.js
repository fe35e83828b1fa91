// A forecast is asked for whenever files are chosen. It needs their code, and their data may be hundreds of megabytes.

const forecast = document.getElementById("forecast");

forecast?.addEventListener("htmx:configRequest", ({ detail: { formData } }) => {
  const { suffixes, largest, most, mostScript } = forecast.dataset;
  const script = formData.get("script");
  // One byte over the limit is enough for the portal to see that it is too large.
  if (script?.size > mostScript) formData.set("script", script.slice(0, Number(mostScript) + 1), script.name);

  const files = formData.getAll("files").sort((one, other) => one.size - other.size);
  formData.delete("files");
  let room = Number(most);
  for (const file of files) {
    const isCode = suffixes.split(" ").some((suffix) => file.name?.endsWith(suffix));
    if (isCode && file.size <= largest && (room -= file.size) >= 0) formData.append("files", file);
  }
});
