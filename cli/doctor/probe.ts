import { randomText, secureRandom } from '../../shared/base/random.ts';
import { MINUTE, SECOND } from '../../shared/base/time.ts';
import { toMessage } from '../../shared/events/envelope.ts';
import { RULE_NAME, ruleText, type SubscriptionSpec, subscriptionNames } from '../../shared/events/rules.ts';
import topology from '../../shared/events/topology.json' with { type: 'json' };
import type { Rule } from '../../shared/ports/dead-letters.ts';
import { probeAnswers } from '../../shared/state/probe-answers.ts';
import { type Finding, failed, ok } from '../../shared/telemetry/health.ts';
import type { Deployment } from '../deployment.ts';
import { formatDuration } from '../status/words.ts';

/** A function with no instance ready has been seen to take two minutes over its first message. */
const COLD_START = 3 * MINUTE;
const LOOK_EVERY = SECOND / 2;
const REPEAT_EVERY = MINUTE;

function ruleProblem(spec: SubscriptionSpec, rules: readonly Rule[]): string | undefined {
  if (rules.length === 0) return `Subscription ${spec.name} has no rule, so its function gets no message.`;
  const strays = rules.filter(({ name }) => name !== RULE_NAME).map(({ name }) => name);
  if (strays.length > 0)
    return `Subscription ${spec.name} should have only the rule ${RULE_NAME}, and has ${strays.join(', ')}.`;
  if (rules[0]?.sql !== ruleText(spec)) return `The rule of subscription ${spec.name} is not this release's.`;
  return undefined;
}

export async function checkRules({ deadLetters }: Pick<Deployment, 'deadLetters'>): Promise<Finding> {
  const found = await Promise.all(
    topology.subscriptions.map(async (spec) => ruleProblem(spec, await deadLetters.rules(spec.name)) ?? []),
  );
  const problems = found.flat();
  if (problems.length > 0) return failed(problems.join('\n'), 'Run joiner deploy again, which sets the rules.');
  return ok(`Each of the ${found.length} subscriptions has its one rule.`);
}

async function describeSilence(deployment: Deployment, silent: readonly string[], patience: number): Promise<Finding> {
  const depths = await deployment.deadLetters.depths();
  const unread = silent.filter((name) => depths.some(({ subscription, active }) => subscription === name && active));
  const detail = `No answer came in ${formatDuration(patience)} from ${silent.join(', ')}.`;
  if (unread.length === 0) {
    return failed(
      `${detail} The probe is not waiting in their subscriptions.`,
      'The functions could not store their answers in Cosmos, or are of another release. Run joiner deploy again.',
    );
  }
  return failed(
    `${detail} Messages wait unread for ${unread.join(', ')}.`,
    'Check that the function app runs, with no function disabled. Its role Service Bus Data Receiver can take ten minutes to apply.',
  );
}

/** Sends a message through every subscription, and waits until each function has stored its answer. */
export async function probeFunctions(deployment: Deployment, patience = COLD_START): Promise<Finding> {
  const { clock, options, publisher } = deployment;
  const answers = probeAnswers(deployment);
  const probe = randomText(secureRandom, 16);
  const startedAt = clock.now();
  let silent = subscriptionNames;
  let sentAt = Number.NEGATIVE_INFINITY;
  try {
    while (clock.now() - startedAt < patience) {
      if (clock.now() - sentAt >= REPEAT_EVERY) {
        sentAt = clock.now();
        const sender = { cluster: options.cluster.name, now: sentAt, random: secureRandom };
        await publisher.send([toMessage({ type: 'probe', data: { probe } }, sender)]);
      }
      await clock.sleep(LOOK_EVERY);
      const answered = (await answers.list(probe)).map(({ value }) => value.function);
      silent = subscriptionNames.filter((name) => !answered.includes(name));
      if (silent.length === 0) return ok(`All ${answered.length} functions with a subscription answered.`);
    }
    return await describeSilence(deployment, silent, patience);
  } finally {
    await Promise.allSettled(subscriptionNames.map((name) => answers.delete(`${probe}:${name}`)));
  }
}
