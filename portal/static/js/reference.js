// Swagger UI, on the portal's own OpenAPI document.

const dark = matchMedia("(prefers-color-scheme: dark)");
const paint = () => document.documentElement.classList.toggle("dark-mode", dark.matches);
dark.addEventListener("change", paint);
paint();

const main = document.getElementById("reference");
SwaggerUIBundle({
  domNode: main,
  url: main.dataset.document,
  deepLinking: true,
  defaultModelRendering: "model",
  defaultModelsExpandDepth: 0,
  validatorUrl: null,
  // Its form sends the fields that were left empty, which a resume would take for changes.
  requestInterceptor(request) {
    if (request.body instanceof FormData) {
      for (const [name, value] of [...request.body]) if (value === "") request.body.delete(name);
    }
    return request;
  },
});
