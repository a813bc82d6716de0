import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { basename } from "node:path";
import { build } from "esbuild";
import { expect } from "vitest";

const examplePage = readFileSync("../../examples/webchat/page/index.html", "utf8");
const [script, importsJSON] = examplePage.match(/<script type="importmap">(.*?)<\/script>/s);
export const importMap = script;
const { imports } = JSON.parse(importsJSON);
const { origin } = new URL(imports.react);

// entryOf returns a module with a package's exports. React is CommonJS, whose names a bundler does not find.
function entryOf(specifier) {
  if (specifier === "htm") return `export { default } from "htm";`;
  if (!specifier.startsWith("react")) return `export * from "${specifier}";`;
  const names = Object.keys(createRequire(import.meta.url)(specifier));
  return `import all from "${specifier}"; export default all; export const { ${names} } = all;`;
}

async function bundle() {
  const specifiers = Object.keys(imports);
  for (const specifier of specifiers) {
    const [, name, version] = new URL(imports[specifier]).pathname.match(/^\/(@?[^@]+)@([^/]+)/);
    expect(JSON.parse(readFileSync(`node_modules/${name}/package.json`, "utf8")).version, name).toBe(version);
  }
  const entries = {
    name: "entries",
    setup(builder) {
      builder.onResolve({ filter: /^entry:/ }, ({ path }) => ({ path, namespace: "entry" }));
      builder.onLoad({ filter: /./, namespace: "entry" }, ({ path }) => ({ contents: entryOf(path.slice("entry:".length)), resolveDir: "." }));
    },
  };
  const { outputFiles } = await build({
    entryPoints: specifiers.map((specifier, i) => ({ in: `entry:${specifier}`, out: `entry-${i}` })),
    plugins: [entries],
    bundle: true,
    splitting: true,
    format: "esm",
    outdir: "out",
    publicPath: origin,
    write: false,
    define: { "process.env.NODE_ENV": `"production"` },
  });
  const files = new Map(outputFiles.map((file) => [`${origin}/${basename(file.path)}`, file.text]));
  specifiers.forEach((specifier, i) => files.set(imports[specifier], files.get(`${origin}/entry-${i}.js`)));
  return files;
}

let bundled;

// standInForCDN answers a page's requests for the example's imports, with the same versions from node_modules.
export async function standInForCDN(page) {
  const files = await (bundled ??= bundle());
  await page.route(`${origin}/**`, (route) => {
    const body = files.get(route.request().url());
    return body === undefined ? route.abort() : route.fulfill({ body, contentType: "text/javascript", headers: { "Access-Control-Allow-Origin": "*" } });
  });
}
