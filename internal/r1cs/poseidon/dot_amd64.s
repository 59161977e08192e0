//go:build !purego

#include "textflag.h"

// Montgomery multiplication, one limb of y at a time, in which several products
// share each reduction step. The accumulator is R8 (lowest) to R13.
//
// With R = 2^256 and the modulus r < 0.46 R, a sum of n products reduces to less
// than (n r^2 + R r) / R < (0.46 n + 1) r, which is below 16r for n up to 32.

// r, 2r, 4r and 8r.
DATA r1<>+0(SB)/8, $0xffffffff00000001
DATA r1<>+8(SB)/8, $0x53bda402fffe5bfe
DATA r1<>+16(SB)/8, $0x3339d80809a1d805
DATA r1<>+24(SB)/8, $0x73eda753299d7d48
DATA r1<>+32(SB)/8, $0x0000000000000000
GLOBL r1<>(SB), RODATA|NOPTR, $40

DATA r2<>+0(SB)/8, $0xfffffffe00000002
DATA r2<>+8(SB)/8, $0xa77b4805fffcb7fd
DATA r2<>+16(SB)/8, $0x6673b0101343b00a
DATA r2<>+24(SB)/8, $0xe7db4ea6533afa90
DATA r2<>+32(SB)/8, $0x0000000000000000
GLOBL r2<>(SB), RODATA|NOPTR, $40

DATA r4<>+0(SB)/8, $0xfffffffc00000004
DATA r4<>+8(SB)/8, $0x4ef6900bfff96ffb
DATA r4<>+16(SB)/8, $0xcce7602026876015
DATA r4<>+24(SB)/8, $0xcfb69d4ca675f520
DATA r4<>+32(SB)/8, $0x0000000000000001
GLOBL r4<>(SB), RODATA|NOPTR, $40

DATA r8<>+0(SB)/8, $0xfffffff800000008
DATA r8<>+8(SB)/8, $0x9ded2017fff2dff7
DATA r8<>+16(SB)/8, $0x99cec0404d0ec02a
DATA r8<>+24(SB)/8, $0x9f6d3a994cebea41
DATA r8<>+32(SB)/8, $0x0000000000000003
GLOBL r8<>(SB), RODATA|NOPTR, $40

// ADD_PRODUCT adds DX times four limbs to the accumulator.
#define ADD_PRODUCT(p0, p1, p2, p3) \
	XORQ  AX, AX; \
	MULXQ p0, AX, BX; \
	ADOXQ AX, R8; \
	ADCXQ BX, R9; \
	MULXQ p1, AX, BX; \
	ADOXQ AX, R9; \
	ADCXQ BX, R10; \
	MULXQ p2, AX, BX; \
	ADOXQ AX, R10; \
	ADCXQ BX, R11; \
	MULXQ p3, AX, BX; \
	ADOXQ AX, R11; \
	ADCXQ BX, R12; \
	MOVQ  $0, AX; \
	ADOXQ AX, R12; \
	ADCXQ AX, R13; \
	ADOXQ AX, R13

// REDUCE divides the accumulator by 2^64 modulo r. The constant is -1/r mod 2^64.
#define REDUCE \
	MOVQ  $0xfffffffeffffffff, DX; \
	IMULQ R8, DX; \
	ADD_PRODUCT(r1<>+0(SB), r1<>+8(SB), r1<>+16(SB), r1<>+24(SB)); \
	MOVQ  R9, R8; \
	MOVQ  R10, R9; \
	MOVQ  R11, R10; \
	MOVQ  R12, R11; \
	MOVQ  R13, R12; \
	XORQ  R13, R13

// TRY_SUBTRACT takes m from the accumulator's five low limbs, unless they are less.
#define TRY_SUBTRACT(m) \
	MOVQ    R8, AX; \
	MOVQ    R9, BX; \
	MOVQ    R10, CX; \
	MOVQ    R11, DX; \
	MOVQ    R12, SI; \
	SUBQ    m+0(SB), AX; \
	SBBQ    m+8(SB), BX; \
	SBBQ    m+16(SB), CX; \
	SBBQ    m+24(SB), DX; \
	SBBQ    m+32(SB), SI; \
	CMOVQCC AX, R8; \
	CMOVQCC BX, R9; \
	CMOVQCC CX, R10; \
	CMOVQCC DX, R11; \
	CMOVQCC SI, R12

#define CLEAR \
	XORQ R8, R8; \
	XORQ R9, R9; \
	XORQ R10, R10; \
	XORQ R11, R11; \
	XORQ R12, R12; \
	XORQ R13, R13

#define STORE(z) \
	MOVQ R8, 0(z); \
	MOVQ R9, 8(z); \
	MOVQ R10, 16(z); \
	MOVQ R11, 24(z)

// func dotADX(z, x, y *fr.Element, n int)
TEXT ·dotADX(SB), NOSPLIT, $0-32
	CLEAR
	XORQ R14, R14 // the offset of the current limb

limb:
	MOVQ x+8(FP), SI
	MOVQ y+16(FP), DI
	MOVQ n+24(FP), CX
	ADDQ R14, DI

term:
	MOVQ (DI), DX
	ADD_PRODUCT(0(SI), 8(SI), 16(SI), 24(SI))
	ADDQ $32, SI
	ADDQ $32, DI
	DECQ CX
	JNZ  term

	REDUCE
	ADDQ $8, R14
	CMPQ R14, $32
	JNE  limb

	TRY_SUBTRACT(r8<>)
	TRY_SUBTRACT(r4<>)
	TRY_SUBTRACT(r2<>)
	TRY_SUBTRACT(r1<>)
	MOVQ z+0(FP), DI
	STORE(DI)
	RET

#define MUL_LIMB(offset) \
	MOVQ offset(DI), DX; \
	ADD_PRODUCT(0(SI), 8(SI), 16(SI), 24(SI)); \
	REDUCE

// func mulAddADX(z, x, y, addend *fr.Element)
TEXT ·mulAddADX(SB), NOSPLIT, $0-32
	MOVQ x+8(FP), SI
	MOVQ y+16(FP), DI
	CLEAR
	MUL_LIMB(0)
	MUL_LIMB(8)
	MUL_LIMB(16)
	MUL_LIMB(24)

	// The sum is below 2.46 r.
	MOVQ addend+24(FP), DI
	ADDQ 0(DI), R8
	ADCQ 8(DI), R9
	ADCQ 16(DI), R10
	ADCQ 24(DI), R11
	ADCQ $0, R12
	TRY_SUBTRACT(r2<>)
	TRY_SUBTRACT(r1<>)
	MOVQ z+0(FP), DI
	STORE(DI)
	RET
