import { QueryClient, QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import { Router } from "wouter";
import { Frame } from "./frame/Frame";
import "uplot/dist/uPlot.min.css";
import "./styles/base.css";
import "./styles/frame.css";
import "./styles/parts.css";
import "./styles/pages.css";

const BASE = "/console";

// Polling is the retry, and a server on this machine answers even when the browser believes that it is offline.
const client = new QueryClient({
  defaultOptions: { queries: { retry: false, networkMode: "always" }, mutations: { networkMode: "always" } },
});

if (location.pathname === "/") history.replaceState(null, "", BASE + location.search);

createRoot(document.getElementById("root") ?? document.body).render(
  <QueryClientProvider client={client}>
    <Router base={BASE}>
      <Frame />
    </Router>
  </QueryClientProvider>,
);
