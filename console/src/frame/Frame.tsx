// What surrounds every page: navigation, the theme, the login, shortcuts, and word of a lost connection.

import { Compass, LogOut, Moon, Search, Sun, SunMoon, Unplug } from "lucide-react";
import { useEffect, useLayoutEffect, useState } from "react";
import { Link, Route, Switch, useLocation } from "wouter";
import { type Identity, logOut, useIdentity } from "../api/login";
import { ClusterPage } from "../pages/clusters/ClusterPage";
import { ObjectPage } from "../pages/objects/ObjectPage";
import { Empty, Page } from "../ui/layout";
import { forgetWork, usePreference } from "../ui/memory";
import { JumpBox } from "./JumpBox";
import { Login } from "./Login";
import { PAGES } from "./pages";

const THEMES = {
  system: { icon: SunMoon, next: "dark" },
  dark: { icon: Moon, next: "light" },
  light: { icon: Sun, next: "system" },
} as const;

function ThemeButton() {
  const [theme, setTheme] = usePreference<keyof typeof THEMES>("theme", "system");
  const { icon: Icon, next } = THEMES[theme] ?? THEMES.system;
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
  }, [theme]);
  return (
    <button className="nav-item theme" aria-label={`Theme: ${theme}`} onClick={() => setTheme(next)}>
      <Icon size={16} />
      <span>Theme: {theme}</span>
    </button>
  );
}

function Account({ identity: { user, logged_in } }: { identity: Identity }) {
  if (!logged_in) return null;
  const leave = () => {
    forgetWork();
    // If the server cannot be reached, the banner says so.
    logOut().catch(() => undefined);
  };
  return (
    <button className="nav-item" aria-label="Log out" title={`Log out ${user}`} onClick={leave}>
      <LogOut size={16} />
      <span>Log out {user}</span>
    </button>
  );
}

function Disconnected() {
  return (
    <div className="disconnected" role="alert">
      <Unplug size={16} /> Disconnected from the server. This is the last that it said; trying again…
    </div>
  );
}

function useShortcuts(setJumping: (open: boolean) => void) {
  useEffect(() => {
    const onKey = (event: KeyboardEvent) => {
      const [target] = event.composedPath();
      const isTyping = target instanceof HTMLElement && (target.isContentEditable || target.matches("input, select"));
      if (event.key === "k" && (event.metaKey || event.ctrlKey)) setJumping(true);
      else if (event.key === "/" && !isTyping) document.querySelector<HTMLElement>("input[type=search]")?.focus();
      else return;
      event.preventDefault();
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, [setJumping]);
}

export function Frame() {
  const [location] = useLocation();
  const [isJumping, setJumping] = useState(false);
  useShortcuts(setJumping);
  const { data: identity, isError, isFetched } = useIdentity();
  if (!isFetched) return null;
  if (identity?.user === null) return <Login />;
  const section = `/${location.split("/")[1] ?? ""}`.replace("/clusters", "/");
  return (
    <div className="frame">
      <a className="skip button" href="#content">
        Skip to content
      </a>
      <nav aria-label="Pages">
        <Link href="/" className="brand" aria-label="Freshet">
          <img src={`${import.meta.env.BASE_URL}icon.svg`} alt="" width={24} height={24} />
          <span>Freshet</span>
        </Link>
        <button className="nav-item jump" aria-label="Jump to" onClick={() => setJumping(true)}>
          <Search size={16} />
          <span>Jump to…</span>
          <kbd>{navigator.userAgent.includes("Mac") ? "⌘" : "Ctrl"} K</kbd>
        </button>
        {PAGES.map(({ href, title, icon: Icon }) => (
          <Link
            key={href}
            href={href}
            className="nav-item"
            title={title}
            aria-current={href === section ? "page" : undefined}
          >
            <Icon size={16} />
            <span>{title}</span>
          </Link>
        ))}
        <ThemeButton />
        {identity && <Account identity={identity} />}
      </nav>
      <main id="content" key={location} className={isError ? "stale" : undefined}>
        {isError && <Disconnected />}
        <Switch>
          {PAGES.map(({ href, component }) => (
            <Route key={href} path={href} component={component} />
          ))}
          <Route path="/clusters/:id">{({ id }) => <ClusterPage id={id} />}</Route>
          <Route path="/objects/:id">{({ id }) => <ObjectPage id={id} />}</Route>
          <Page title="Not found">
            <Empty icon={Compass} title="There is no page at this address." />
          </Page>
        </Switch>
      </main>
      {isJumping && <JumpBox onClose={() => setJumping(false)} />}
    </div>
  );
}
