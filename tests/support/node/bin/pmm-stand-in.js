// A stand-in for PMM's client: it answers the liveness probe, ends on `kill 1`, and monitors nothing.
require("http").createServer((_, response) => response.end("{}")).listen(process.env.PMM_AGENT_LISTEN_PORT);
process.on("SIGTERM", () => process.exit());
