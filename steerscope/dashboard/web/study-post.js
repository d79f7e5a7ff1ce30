// The published figures of Sumit Yadav's "The Steerability Spectrum of Visual Attributes", from its charts' data.

export const POST_URL = "https://sumityadav.com.np/study/steerability-spectrum/";

const RANKS = [1, 3, 8, 13, 21, 34, 55, 89];

const createResult = (kstar, gaps, ranks = RANKS) => ({ kstar, points: gaps.map((value, index) => ({ rank: ranks[index], gap: { value } })) });

export const POST_RESULTS = {
  dinov2: {
    size: createResult(16, [0.23, 0.25, 0.39, 0.4, 0.38, 0.36, 0.27, 0.33]),
    orientation: createResult(49, [0.11, 0.18, 0.21, 0.22, 0.36, 0.41, 0.96, 0.85]),
  },
  clip: {
    size: createResult(15, [0.33, 0.56, 0.6, 0.64, 0.63, 0.61, 0.6, 0.56]),
    orientation: createResult(65, [-0.03, -0.05, 0.26, 0.29, 0.35, 0.65, 0.82, 1.72]),
  },
  siglip: {
    size: createResult(12, [0.17, 0.4, 0.48, 0.49, 0.6, 0.75, 0.93, 1.07]),
    orientation: createResult(50, [0.01, 0.12, 0.06, 0.18, 0.03, 0.44, 1.3, 1.1]),
  },
  paligemma: { size: createResult(13, [0.81], [16]), orientation: createResult(54, [1.07], [64]) },
};
