// Who may import whom. `npm run lint` checks it.

/** Each folder of shared/ imports only those before it. */
const DOMAIN = ['model', 'devices', 'view', 'catalogue', 'planner', 'claims', 'binding', 'demand', 'disruption'];
const LAYERS = [
  ...['base', 'api', ...DOMAIN.map((folder) => `domain/${folder}`), 'options', 'events', 'ports', 'telemetry'],
  ...['state', 'adapters', 'services', 'cluster', 'lifecycle'],
];

const folders = (names) => `^shared/(${names.join('|')})/`;
const rule = (name, from, to) => ({ name, severity: 'error', from, to });

export default {
  forbidden: [
    rule('no-circle', {}, { circular: true }),
    rule('shared-folder-is-not-a-layer', { path: '^shared/', pathNot: folders(LAYERS) }, {}),
    ...LAYERS.map((layer, index) =>
      rule(
        'shared-imports-only-earlier-layers',
        { path: folders([layer]) },
        { path: '^(shared|functions|forwarder|cli|local|scripts|test)/', pathNot: folders(LAYERS.slice(0, index + 1)) },
      ),
    ),
    rule('decisions-are-pure', { path: '^shared/domain/' }, { path: 'base/clock|@azure/|@kubernetes/' }),
    rule(
      'no-function-imports-another',
      { path: '^functions/([^/]+)/', pathNot: '^functions/host/' },
      { path: '^functions/', pathNot: '^functions/$1/' },
    ),
    rule('functions-import-only-shared', { path: '^functions/' }, { path: '^(forwarder|cli|local)/' }),
    rule(
      'forwarder-knows-nothing-of-arm-or-cosmos',
      { path: '^forwarder/' },
      { path: '^(functions|cli|local)/|^shared/(state|adapters/(arm|cosmos))/|@azure/(arm-|cosmos)' },
    ),
    rule('local-does-not-import-cli', { path: '^local/' }, { path: '^cli/' }),
    rule('no-test-code-in-the-product', {}, { path: '^(test|scripts)/' }),
    {
      name: 'only-tests-use-this-file',
      severity: 'error',
      from: { path: '^(cli/main|forwarder/main|functions/main)\\.ts$' },
      to: {
        path: '^(shared|functions|forwarder|cli|local)/.*(?<!^(cli|forwarder|functions)/main)\\.ts$',
        reachable: false,
      },
    },
  ],
  options: { parser: 'swc', doNotFollow: { path: 'node_modules' } },
};
