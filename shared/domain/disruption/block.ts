import type { Refusal } from '../../base/refusal.ts';

/** Each code that can keep a node, and Karpenter's reason for the event that tells of it. One that passes has none. */
const EVENT_REASONS = {
  DoNotDisrupt: 'DisruptionBlocked',
  PodProtected: 'DisruptionBlocked',
  PodWithoutController: 'DisruptionBlocked',
  JobRunning: 'DisruptionBlocked',
  LastReadyPod: 'DisruptionBlocked',
  WorkloadDegraded: 'DisruptionBlocked',
  PodDisruptionBudget: 'DisruptionBlocked',
  PoolBudget: 'DisruptionBlocked',
  PoolUnavailable: 'DisruptionBlocked',
  PoolBackingOff: 'DisruptionBlocked',
  NoReplacement: 'DisruptionBlocked',
  Paused: 'DisruptionBlocked',
  NotReady: 'DisruptionBlocked',
  ConsolidationDisabled: 'Unconsolidatable',
  SpotToSpotDisabled: 'Unconsolidatable',
  PodsFitNowhere: 'Unconsolidatable',
  SavingTooSmall: 'Unconsolidatable',
  NotWorthEvictions: 'Unconsolidatable',
  Rollout: undefined,
  RecentlyChanged: undefined,
  PodsExpected: undefined,
  ScalingUp: undefined,
  WaitingItsTurn: undefined,
  Disrupting: undefined,
  MoveFailed: undefined,
} as const;

/** Why a node stays, or a move stops. */
export interface Block extends Refusal {
  code: keyof typeof EVENT_REASONS;
  /** When it will lapse by itself, if that is known. */
  until?: number;
}

export function block(code: Block['code'], message: string): Block {
  return { code, message };
}

export function isBlock(outcome: object): outcome is Block {
  return 'code' in outcome;
}

export function eventReasonOf({ code }: Block): string | undefined {
  return EVENT_REASONS[code];
}
