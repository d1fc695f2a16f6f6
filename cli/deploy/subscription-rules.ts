import { z } from 'zod';
import { LastingError } from '../../shared/base/errors.ts';
import { SECOND } from '../../shared/base/time.ts';
import { RULE_NAME, ruleText, type SubscriptionSpec, subscriptionNames } from '../../shared/events/rules.ts';
import topology from '../../shared/events/topology.json' with { type: 'json' };
import { type Outputs, ownGroupOf } from './record.ts';
import { argv, CommandError, type Flags, type Shell } from './shell.ts';

/** ARM's list can lag behind a write. */
const LOOKS = 6;
const LOOK_EVERY = 10 * SECOND;

const ruleSchema = z.object({
  name: z.string(),
  sqlFilter: z.object({ sqlExpression: z.string().nullish() }).nullish(),
  action: z.object({ sqlExpression: z.string().nullish() }).nullish(),
});
type Rule = z.infer<typeof ruleSchema>;

function isRight({ name, sqlFilter, action }: Rule, spec: SubscriptionSpec): boolean {
  return name === RULE_NAME && sqlFilter?.sqlExpression === ruleText(spec) && !action?.sqlExpression;
}

async function removeRule(shell: Shell, place: Flags, name: string): Promise<void> {
  try {
    await shell.run(argv('az', 'servicebus topic subscription rule delete', { ...place, name }));
  } catch (error) {
    if (!(error instanceof CommandError && /NotFound|does not exist/.test(error.stderr))) throw error;
  }
}

async function settleRule(shell: Shell, place: Flags, spec: SubscriptionSpec): Promise<void> {
  const list = argv('az', 'servicebus topic subscription rule list', { ...place, output: 'json' });
  const assumed = [{ name: RULE_NAME, sqlFilter: { sqlExpression: ruleText(spec) } }];
  let rules: Rule[] = [];
  for (let look = 0; look < LOOKS; look++) {
    if (look > 1) await shell.clock.sleep(LOOK_EVERY);
    rules = await shell.read(list, z.array(ruleSchema), assumed);
    // Until ours is there, a stray may be all that brings the function its messages.
    if (!rules.some((rule) => isRight(rule, spec))) continue;
    if (rules.length === 1) return;
    for (const { name } of rules) if (name !== RULE_NAME) await removeRule(shell, place, name);
  }
  const found = rules.map(({ name, sqlFilter }) => `${name} (${sqlFilter?.sqlExpression ?? 'no SQL filter'})`);
  throw new LastingError(
    'WrongSubscriptionRules',
    `The Service Bus subscription ${spec.name} needs exactly the rule ${RULE_NAME} (${ruleText(spec)}), ` +
      `and has ${found.join(', ') || 'none'}. Its function would not get the right messages. Run joiner deploy again.`,
  );
}

/** A deployment succeeds whatever rules it leaves: with none a function gets no message, and with `$Default` all. */
export async function settleRules(shell: Shell, outputs: Outputs): Promise<void> {
  const topic = {
    ...ownGroupOf(outputs),
    'namespace-name': outputs.settings.SERVICE_BUS__fullyQualifiedNamespace?.split('.')[0],
    'topic-name': topology.topic,
  };
  for (const spec of topology.subscriptions)
    await settleRule(shell, { ...topic, 'subscription-name': spec.name }, spec);
  // After a rollback nothing reads a later release's subscription, which would fill the topic. Its messages stay.
  const list = argv('az', 'servicebus topic subscription list', { ...topic, output: 'json' });
  for (const { name } of await shell.read(list, z.array(z.object({ name: z.string() })), [])) {
    if (!subscriptionNames.includes(name)) await removeRule(shell, { ...topic, 'subscription-name': name }, RULE_NAME);
  }
}
