const spec = await (await fetch("openapi.json")).json();
// Behind a proxy's prefix, only the browser knows where the routes are.
spec.servers ??= [{ url: new URL(".", location).href.slice(0, -1) }];
SwaggerUIBundle({ spec, domNode: document.querySelector("main"), validatorUrl: null });
