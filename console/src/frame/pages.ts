// The table of pages: the navigation, the routes and the jump box all come from it.

import {
  ArrowLeftRight,
  Boxes,
  Gauge,
  History,
  Receipt,
  ScrollText,
  SquareTerminal,
  Users,
  Workflow,
} from "lucide-react";
import { Activity } from "../pages/Activity";
import { Billing } from "../pages/billing/Billing";
import { Overview } from "../pages/clusters/Overview";
import { Connectors } from "../pages/Connectors";
import { Jobs } from "../pages/Jobs";
import { Objects } from "../pages/objects/Objects";
import { Pipeline } from "../pages/pipeline/Pipeline";
import { Shell } from "../pages/shell/Shell";
import { Statements } from "../pages/Statements";

export const PAGES = [
  { href: "/", title: "Environment Overview", icon: Gauge, component: Overview },
  { href: "/objects", title: "Maintained Objects", icon: Boxes, component: Objects },
  { href: "/pipeline", title: "Pipeline", icon: Workflow, component: Pipeline },
  { href: "/sources", title: "Sources and Sinks", icon: ArrowLeftRight, component: Connectors },
  { href: "/jobs", title: "Job History", icon: History, component: Jobs },
  { href: "/activity", title: "Activity", icon: Users, component: Activity },
  { href: "/statements", title: "Statements", icon: ScrollText, component: Statements },
  { href: "/billing", title: "Billing", icon: Receipt, component: Billing },
  { href: "/shell", title: "SQL Shell", icon: SquareTerminal, component: Shell },
];
