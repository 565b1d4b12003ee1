// npm ci
// npm run types -- http://localhost:8000/openapi.json
// npm start -- http://localhost:8000 'Hello, world'
import createClient from "openapi-fetch";
import type { paths } from "./build/tokmap.d.ts";

const [baseUrl, text] = process.argv.slice(2);
const client = createClient<paths, "application/json">({ baseUrl });

const encoded = await client.POST("/encode", { body: { text } });
if (encoded.error) throw new Error(encoded.error.error.message);
const ids: number[] = encoded.data.ids;
console.log(JSON.stringify(ids));

const decoded = await client.POST("/decode", { body: { ids } });
if (decoded.error) throw new Error(decoded.error.error.message);
console.log(decoded.data.text);
