import { createRequire } from 'node:module';

/** The columns of Application Insights that Joiner's queries may use. */
const COMMON = 'timestamp: datetime, customDimensions: dynamic, cloud_RoleName: string, cloud_RoleInstance: string';
const TABLES = {
  customMetrics: `(${COMMON}, name: string, value: real, valueCount: int, valueSum: real, valueMin: real, valueMax: real)`,
  traces: `(${COMMON}, message: string, severityLevel: int)`,
};

/** What Microsoft's own parser and binder find wrong with a query. They run nothing. */
export function kustoProblems(query: string): string[] {
  // Both files define globals, and take a second to load.
  const require = createRequire(import.meta.url);
  require('@kusto/language-service-next/bridge.js');
  require('@kusto/language-service-next/Kusto.Language.Bridge.js');
  const { GlobalState, KustoCode, Symbols } = globalThis.Kusto.Language;
  const tables = Object.entries(TABLES).map(([name, columns]) => Symbols.TableSymbol.From(columns).WithName(name));
  const state = GlobalState.Default.WithDatabase(new Symbols.DatabaseSymbol.ctor('insights', tables));
  const found = KustoCode.ParseAndAnalyze(query, state).GetDiagnostics();
  return Array.from({ length: found.Count }, (_, index) => found.getItem(index).Message);
}
