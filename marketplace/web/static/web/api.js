const dark = matchMedia("(prefers-color-scheme: dark)");
const followScheme = () => document.documentElement.classList.toggle("dark-mode", dark.matches);
dark.addEventListener("change", followScheme);
followScheme();

SwaggerUIBundle({
  url: "/api/v1/schema",
  dom_id: "#viewer",
  deepLinking: false,
  defaultModelsExpandDepth: -1,
  // The page has its own heading.
  plugins: [() => ({ components: { InfoContainer: () => null } })],
});
